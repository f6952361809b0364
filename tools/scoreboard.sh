#!/usr/bin/env bash
# Makes the runs of docs/scoreboard.md, with reports in build/scoreboard/, and confirms each finding.
# `./dev scoreboard` calls it with PyTorch, ONNX Runtime, JAX and IREE in .venv.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD/build/python OMP_NUM_THREADS=1
out=build/scoreboard
mkdir -p $out

# ExecuTorch pins a version of PyTorch, so it has an environment of its own.
executorch=build-executorch/bin/python
[[ -x $executorch ]] || .venv/bin/python -m venv build-executorch
$executorch -m pip install --quiet executorch==1.6.0

# Failed cases give status 1, and are what a scoreboard is for.
score() {
  local module=$1 class=$2 calls=$3 programs=$4
  shift 4
  for drawn in "generate=$calls" "programs=$programs"; do
    local name=$out/$module-${drawn%=*}
    printf '\n%s --%s\n' "$class" "$drawn"
    build/primref conform --backend "python:primref.conform.$module:$class" "--$drawn" --failures "$out/$module" \
      --html "$name.html" "$@" >"$name.txt" 2>/dev/null || (($? == 1))
    tail -n 2 "$name.txt"
  done
}

score eager Eager 20000 1000
score decompositions Decompositions 20000 1000 --shrink 0
score compiled Compiled 2000 5 --shrink 0
score executorch ExecuTorch 150 15 --shrink 0 --python $executorch
score onnx_runtime OnnxRuntime 2000 15 --shrink 0
score xla Xla 20000 100 --shrink 0
score iree Iree 150 10 --shrink 0

# The libraries of Triton kernels pin other versions of NumPy and more, and work without them.
libraries=build-kernel-libraries
[[ -d $libraries ]] || .venv/bin/python -m pip install --quiet --no-deps --target $libraries -r tools/kernel_libraries/requirements.txt
export PYTHONPATH=$PYTHONPATH:$PWD/tools:$PWD/$libraries
for library in liger gems fla conch; do
  .venv/bin/python -m kernel_libraries $library --failures $out/$library >$out/$library.txt 2>&1
  tail -n 1 $out/$library.txt
done
build/primref conform --backend python:kernel_libraries.gems_backend:FlagGems --generate 3000 --max-elements 40 --shrink 0 \
  --failures $out/gems --html $out/gems-generate.html >$out/gems-generate.txt 2>/dev/null || (($? == 1))
tail -n 2 $out/gems-generate.txt

status=0
for script in examples/findings/*.py; do
  [[ $script != */triton_setup.py ]] || continue
  printf '\n%s\n' "$script"
  python=.venv/bin/python
  [[ $script != */executorch_* ]] || python=$executorch
  $python "$script" || status=1
done
exit $status
