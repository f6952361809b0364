#!/usr/bin/env bash
# Makes the runs of docs/scoreboard.md, with reports in build/scoreboard/, and confirms each finding.
# `./dev scoreboard` calls it with PyTorch and ONNX Runtime in .venv.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD/build/python OMP_NUM_THREADS=1
out=build/scoreboard
mkdir -p $out

# ExecuTorch pins a version of PyTorch, so it has an environment of its own.
executorch=build-executorch/bin/python
[[ -x $executorch ]] || .venv/bin/python -m venv build-executorch
$executorch -m pip install --quiet executorch==1.6.0

ops=index,index_put,index_select,index_add,index_copy,index_fill,index_reduce,gather,scatter,scatter_add,scatter_reduce
ops+=,take,put,take_along_dim,embedding,masked_fill,masked_scatter,masked_select,select_scatter,slice_scatter
ops+=,getitem,setitem

# Failed cases give status 1, and are what a scoreboard is for.
score() {
  local module=$1 class=$2
  shift 2
  printf '\n%s\n' "$class"
  build/primref conform --backend "python:primref.conform.$module:$class" --op $ops --failures "$out/$module" \
    --html "$out/$module.html" "$@" >"$out/$module.txt" || (($? == 1))
  tail -n 2 "$out/$module.txt"
}

score eager Eager --generate 5000
score decompositions Decompositions --generate 5000
score compiled Compiled --generate 400 --shrink 0
score executorch ExecuTorch --generate 400 --shrink 0 --python $executorch
score onnx_runtime OnnxRuntime --generate 400 --shrink 0

status=0
for script in examples/findings/*.py; do
  printf '\n%s\n' "$script"
  python=.venv/bin/python
  [[ $script != */executorch_* ]] || python=$executorch
  $python "$script" || status=1
done
exit $status
