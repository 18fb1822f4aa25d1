# Memory and time come from each task's size (src/certest/pipeline/resources.py). Name your site's
# partition and account with --default-resources slurm_partition=NAME slurm_account=NAME.
executor: slurm
jobs: 100
# All stages of a small point form a group, and one submission runs up to 8 groups on 8 cores.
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
