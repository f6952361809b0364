#!/usr/bin/env bash
# Runs primref.testing on a GPU, with the parts side by side: tools/kernel_libraries/on_gpu.sh [SECONDS [PART...]]
# A part is PROCESSES:SUITE[:PATTERN]. The libraries and primref must be importable. It fails if a right kernel fails or
# a mutant passes. The libraries' failures are what it is for, and do not count.
set -uo pipefail
cd "$(dirname "$0")/../.."
deadline=${1:-60}
shift || true
(($#)) || set -- '2:mutants:^(gelu|log_softmax|embedding|write_cache)' 4:liger 4:gems 4:fla 2:conch
logs=$(mktemp -d)
export PYTHONPATH=tools${PYTHONPATH:+:$PYTHONPATH} OMP_NUM_THREADS=1

jobs=()
for part in "$@"; do
  # Only one process at a time should take the gigabytes that huge strides need.
  python3 -m kernel_libraries "${part#*:}" --processes "${part%%:*}" --deadline "$deadline" --seconds "${SECONDS_EACH:-4}" \
    --causes 2 --skip 'huge strides' --failures "${OUT:-$logs}/primref-failures" >"$logs/${#jobs[@]}.log" 2>&1 &
  jobs+=($!)
done
status=0
for number in "${!jobs[@]}"; do
  wait "${jobs[number]}" || status=1
  cat "$logs/$number.log"
done
exit $status
