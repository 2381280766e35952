#!/usr/bin/env bash
# Submits a gradcheck run to Slurm: an array of shards, and a job that merges them when all have ended.
#
#   slurm.sh FOLDER SHARDS check --plugin ./libmy_ops.so --property all
#
# FOLDER is new, and on a file system that the nodes share. It gets report.json, report.xml, report.html
# and the logs. The merge job, whose id is printed, has the exit status of the run.
#
#   GRADCHECK     the command; by default gradcheck
#   BASELINE      a report.json that you have accepted, not simply the last one
#   SHARD_OPTIONS more options of sbatch for the shards, such as "--gpus 1 --time 2:00:00"
set -euo pipefail

if (($# < 3)); then
  echo "usage: $0 FOLDER SHARDS (check|fuzz|replay) [FLAG...]" >&2
  exit 2
fi
mkdir "$1"
folder=$(realpath "$1") shards=$2
shift 2
command=${GRADCHECK:-gradcheck}
logs=${folder//%/%%}
read -r -a shard_options <<<"${SHARD_OPTIONS:-}"

cat >"$folder/shard.sh" <<'JOB'
#!/bin/sh
folder=$1 shards=$2 command=$3 task=$4
shift 4
exec "$command" "$task" --shard "$SLURM_ARRAY_TASK_ID/$shards" --run-id "$SLURM_ARRAY_JOB_ID" \
  --threads "$SLURM_CPUS_ON_NODE" --json "$folder/shard-$SLURM_ARRAY_TASK_ID.json" "$@"
JOB
cat >"$folder/merge.sh" <<'JOB'
#!/bin/sh
folder=$1 command=$2
shift 2
exec "$command" merge "$folder"/shard-*.json --json "$folder/report.json" \
  --junit "$folder/report.xml" --html "$folder/report.html" "$@"
JOB

array=$(sbatch --parsable --job-name gradcheck --array "1-$shards" --output "$logs/shard-%a.log" \
  "${shard_options[@]}" "$folder/shard.sh" "$folder" "$shards" "$command" "$@")
# Not afterok: a shard with a failing case has the status 1.
sbatch --parsable --job-name gradcheck-merge --dependency "afterany:${array%;*}" \
  --output "$logs/merge.log" "$folder/merge.sh" "$folder" "$command" ${BASELINE:+--baseline "$BASELINE"}
