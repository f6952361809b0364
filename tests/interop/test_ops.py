"""`primref.ops` and `x[...]` on PyTorch's tensors, beside PyTorch."""

import json
import subprocess
import sys

import primref
import pytest
import record
import torch
from project import ROOT, SHARED, TARGETS, primref_command
from recorder import indexing_calls
from recorder.draw import Draw
from recorder.encoding import decode_call, decode_tensor, encode
from recorder.oracle import perform

REFUSALS = (IndexError, RuntimeError, ValueError)
CASE_FILES = sorted((ROOT / "golden").glob("*.json")) + sorted((SHARED / "cases").glob("*.json"))


def significant_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1 and tensor.numel()]


def check_recorded_call(case):
    args, kwargs = decode_call(case)
    _, name, overload = case["op"].split(".")
    op, expect = getattr(getattr(primref.ops.aten, name), overload), case["expect"]
    if "out" in kwargs and ("error" in expect or list(kwargs["out"].shape) != expect["outputs"][0]["shape"]):
        kwargs["out"] = primref.from_dlpack(kwargs["out"])
    if "error" in expect:
        with pytest.raises(REFUSALS):
            op(*args, **kwargs)
        return
    results = op(*args, **kwargs)
    for result, output in zip(results if isinstance(results, tuple) else [results], expect["outputs"], strict=False):
        actual, expected = torch.from_dlpack(result), decode_tensor(output, {})
        torch.testing.assert_close(
            actual, expected, rtol=expect.get("rtol", 0), atol=expect.get("atol", 0), equal_nan=True
        )
        assert significant_strides(actual) == significant_strides(expected)
        if output.get("alias_of") == 0:
            assert actual.data_ptr() == args[0].data_ptr()


@pytest.mark.parametrize("path", CASE_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_recorded_cases_on_pytorch_tensors(path):
    for case in json.loads(path.read_text())["cases"]:
        if case["op"].startswith("aten."):
            print(case["name"])
            check_recorded_call(case)


def outcome(case, wrap):
    """What a key gives, whether that is a view, and what `x` holds afterwards."""
    args, _ = decode_call(case)
    try:
        result = torch.from_dlpack(perform(case["op"], [wrap(args[0]), *args[1:]], {}))
    except REFUSALS:
        return "refused"
    start, end = args[0].data_ptr(), args[0].data_ptr() + args[0].untyped_storage().nbytes()
    place = result.data_ptr() - start if result.numel() and start <= result.data_ptr() < end else None
    return result.dtype, result.shape, significant_strides(result), place, repr((result.tolist(), args[0].tolist()))


@pytest.mark.filterwarnings("ignore")
def test_50000_keys_mean_what_they_do_in_pytorch():
    draw = Draw(4)
    refused = 0
    for _ in range(50_000):
        call = draw.choice([indexing_calls.getitem, indexing_calls.setitem])(draw)
        case = {"op": call.op, "args": encode(call.args)}
        expected = outcome(case, lambda x: x)
        assert outcome(case, primref.from_dlpack) == expected, json.dumps(case)
        refused += expected == "refused"
    assert 2_000 < refused < 25_000


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", record.FAMILIES)
def test_freshly_recorded_cases(family, tmp_path):
    record.write_cases(tmp_path / "cases.json", record.record_family(family, seed=1, count=1500))
    backends = [["reference"], ["cpu"], ["meta"], ["decomposed"]]
    for options in backends + [["cpu", "--target", target] for target in TARGETS]:
        assert primref_command("conform", tmp_path, "--backend", *options).stdout.endswith(" 0 failed, 0 skipped\n")


def test_signatures_are_pytorchs():
    for op in primref._core.all_ops():
        if not op.name.startswith("aten."):
            continue  # PyTorch has no schema for control flow.
        _, name, overload = op.name.split(".")
        schema = getattr(getattr(torch.ops.aten, name), overload)._schema
        ours, theirs = (
            torch._C.parse_schema("aten::" + op.signature.replace("=int64", "=long")).arguments,
            schema.arguments,
        )
        assert [(a.name, str(a.type), a.kwarg_only, a.default_value) for a in ours] == [
            (a.name, str(a.type), a.kwarg_only, a.default_value) for a in theirs
        ], op.name


def test_a_lazily_conjugated_tensor_is_refused():
    with pytest.raises(RuntimeError, match="resolve_conj"):
        primref.ops.aten.clone(torch.tensor([1j]).conj())


@pytest.mark.parametrize("imports", ["import torch, primref", "import primref, torch"])
def test_either_import_order_gives_one_thread_pool(imports):
    code = f"""{imports}
torch.set_num_threads(2)
primref.set_num_threads(1)
x, at = torch.randn(300, 300), torch.randint(300, (4000,))
torch.testing.assert_close(torch.from_dlpack(primref.ops.aten.mm(x, x)), x @ x, rtol=1e-3, atol=1e-3)
assert torch.get_num_threads() == 2
primref.set_num_threads(2)
assert torch.equal(torch.from_dlpack(primref.ops.aten.index_select(x, 0, at)), x[at])
maps = open("/proc/self/maps").read().split()
assert len({{word for word in maps if "libgomp" in word or "libomp" in word or "libiomp" in word}}) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_extension_exports_nothing_of_llvm():
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", primref._core.__file__], text=True)
    assert "PyInit__core" in symbols
    assert "llvm" not in symbols
