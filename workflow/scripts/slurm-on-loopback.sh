#!/usr/bin/env bash
# Prove the SLURM profile: run a configuration on a one-node cluster and locally, each from an
# empty store, and require identical bytes.
#
# Usage: workflow/scripts/slurm-on-loopback.sh [CONFIGURATION]
# Needs root, and Debian's slurm-wlm, munge and iproute2. The cluster lives in its own network and
# mount namespaces, so it reaches only 127.0.0.1 and leaves the machine's SLURM settings alone.
set -euo pipefail
cd "$(dirname "$0")/../.."
configuration=${1:-workflow/configs/quick.yaml}

if [[ -z ${INSIDE_NAMESPACES:-} ]]; then
  make setup-cluster
  INSIDE_NAMESPACES=1 exec unshare --net --mount workflow/scripts/slurm-on-loopback.sh "$@"
fi

work=$(mktemp -d)
daemons=()
trap 'kill "${daemons[@]}"; wait; rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir "$work"/{etc,state,spool}
host=$(hostname -s)

cat >"$work/etc/slurm.conf" <<EOF
ClusterName=loopback
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MinJobAge=600
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(free -m | awk '/^Mem/ {print $2}')
PartitionName=main Nodes=$host Default=YES MaxTime=INFINITE State=UP
EOF
# Snakemake's plugin drops SLURM_CONF, so the file must be at its default place.
mount --bind "$work/etc" /etc/slurm
ip link set lo up
# getaddrinfo resolves no IPv4 address while 127.0.0.1 is the only one.
ip address add 127.0.0.2/8 dev lo

mungekey --create --keyfile "$work/munge.key"
munged --foreground --key-file "$work/munge.key" --socket "$work/munge.socket" \
  --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" >"$work/munged.log" 2>&1 &
daemons+=($!)

await() {
  for _ in {1..30}; do
    "$@" && return
    sleep 0.5
  done
  tail "$work"/*.log >&2
  return 1
}
node_is_idle() { [[ $(timeout 1 sinfo --noheader --format %t 2>/dev/null) == idle ]]; }

await test -S "$work/munge.socket"
slurmctld -D >"$work/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D >"$work/slurmd.log" 2>&1 &
daemons+=($!)
await node_is_idle

run() {
  local profile=$1
  shift
  .venv/bin/snakemake --profile "workflow/profiles/$profile" --configfile "$configuration" "$@" \
    --config store="$work/$profile/store" output="$work/$profile/output"
}
run slurm --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2 \
  --cores "$(nproc)"
completed=$(squeue --noheader --states COMPLETED | wc -l)
run local

test "$completed" -gt 0
diff --recursive "$work/slurm/output" "$work/local/output"
echo "SLURM completed $completed jobs, and their results are identical to the local ones."
