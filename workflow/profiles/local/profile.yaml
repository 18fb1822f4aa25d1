cores: all
# A result's name holds all that it depends on, so only a missing file starts a job.
rerun-triggers: [mtime]
# Results appear atomically under their hashes, so a killed run leaves nothing to unlock or repair.
nolock: true
rerun-incomplete: true
scheduler: greedy
show-failed-logs: true
