"""The programs from public reports, by way of ONNX."""

import copy

import primref.torch
import pytest
import torch
from onnx_models import as_real, model_of, runner_of
from reported_programs import PROGRAMS
from torch.utils._pytree import tree_leaves

pytestmark = pytest.mark.filterwarnings("ignore")

TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-9, torch.float16: 4e-3, torch.bfloat16: 2e-2}
REFUSED = {"float8_block_scales": "the target has no float8_e8m0fnu"}


@pytest.fixture(autouse=True)
def default_dtype_restored():
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_matches_eager(name):
    torch.manual_seed(0)
    module, args, dynamic_shapes, other_args = PROGRAMS[name]()
    program = torch.export.export(*copy.deepcopy((module, args)), dynamic_shapes=dynamic_shapes)
    if name in REFUSED:
        with pytest.raises(NotImplementedError, match=REFUSED[name]):
            model_of(program)
        return
    model = model_of(program)
    run, taken = runner_of(model), {one.name for one in model.graph.input}
    inputs = [one.name for one in primref.torch.to_graph(program).inputs if one.role == "input"]
    for given in filter(None, (args, other_args)):
        results = run(*[x for input, x in zip(inputs, tree_leaves(given), strict=True) if input in taken])
        eager, written = copy.deepcopy((module, given))
        expected = [y for y in tree_leaves(eager(*written)) if y is not None and not isinstance(y, str)]
        state = dict(zip(inputs, tree_leaves(written), strict=True)) | dict(eager.named_buffers(remove_duplicate=False))
        expected += [state[output.name.removeprefix("new_")] for output in model.graph.output[len(expected) :]]
        for got, want in zip(results, map(as_real, expected), strict=True):
            limit = TOLERANCES.get(want.dtype, 0)
            # A Python float has come back as a tensor in the default dtype.
            torch.testing.assert_close(got, want, rtol=limit, atol=limit, equal_nan=True, check_dtype=want.dim() > 0)
