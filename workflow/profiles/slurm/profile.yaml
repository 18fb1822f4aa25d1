# Memory and time come from each job's size (src/certest/pipeline/resources.py). Name your site's
# partition and account with --default-resources slurm_partition=NAME slurm_account=NAME.
executor: slurm
jobs: 100
# The steps of a small point are connected parts of the group "small", and one submission runs up to
# 8 parts on 8 cores. Steps that several points share, and batches, are submitted on their own.
group-components: {small: 8}
cores: 8
# A job that ran out of memory or time is tried again with more of both.
retries: 1
latency-wait: 30
rerun-triggers: [mtime]
nolock: true
rerun-incomplete: true
scheduler: greedy
show-failed-logs: true
