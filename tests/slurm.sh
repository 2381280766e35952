#!/usr/bin/env bash
# Runs docs/examples/nightly/slurm.sh on a one-node Slurm of its own. The daemons live in namespaces
# whose only network is loopback, and end with this script.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ ${1:-} == inside ]] || exec unshare --net --uts --pid --mount-proc --kill-child tests/slurm.sh inside
ip link set lo up
# Slurm resolves names with AI_ADDRCONFIG, for which 127.0.0.1 does not count as an address.
ip address add 127.0.0.2/8 dev lo
hostname localhost

work=$(mktemp -d)
trap '(($? == 0)) || tail -n 20 "$work"/*.log; rm -rf "$work"' EXIT
chmod 755 "$work"
mungekey --keyfile "$work/munge.key"
munged --force --key-file "$work/munge.key" --socket "$work/munge" --pid-file "$work/munge.pid" \
  --log-file "$work/munge.log" --seed-file "$work/munge.seed"
export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$work/munge
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/controller.pid
SlurmdPidFile=$work/node.pid
SlurmctldLogFile=$work/controller.log
SlurmdLogFile=$work/node.log
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
CONF
slurmctld
slurmd -N localhost

export GRADCHECK=$PWD/build/bin/gradcheck
run=(check --plugin "$PWD/build/lib/libdrifting_ops.so" --property all)

# Prints the merge job's exit status.
night() {
  local job
  job=$(docs/examples/nightly/slurm.sh "$work/$1" 4 "${run[@]}")
  SECONDS=0
  while [[ -n $(squeue --noheader) ]] && ((SECONDS < 180)); do sleep 1; done
  cat "$work/$1/merge.log" >&2
  scontrol show job "$job" | grep -o 'ExitCode=[0-9]*'
}

[[ $(night "first night") == ExitCode=1 ]]
cases() { jq '.cases | map(del(.seconds))' "$@"; }
diff <(cases "$work/first night/report.json") <("$GRADCHECK" "${run[@]}" --json - 2>/dev/null | cases)
export BASELINE="$work/first night/report.json"
[[ $(night second) == ExitCode=0 ]]
[[ $(TONIGHT=1 night third) == ExitCode=1 ]]
grep -q 'less accurate' "$work/third/merge.log"
[[ -s $work/third/report.html && -s $work/third/report.xml ]]
echo "Slurm ran three nights as expected."
