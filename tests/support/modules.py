"""Writing a function as a StableHLO module, and running it on PyTorch's tensors."""

import primref
import primref.torch
import torch
from exports import export
from primref.conform.stablehlo import as_array, as_tensor
from primref.conform.xla import Xla


def module_of(function, *inputs, dynamic=False, **options):
    copies = [x.clone() for x in inputs]
    return primref.to_stablehlo(primref.torch.to_graph(export(function, *copies, dynamic=dynamic)), **options)


def results_of(text, *inputs, backend=Xla):
    """Without the verdict, which must be true."""
    *results, verdict = backend().load(text)([as_array(primref.from_dlpack(x)) for x in inputs])
    assert verdict
    return [torch.from_dlpack(as_tensor(y)) for y in results]


def lines_with(text, *words):
    return [line for line in text.splitlines() if all(word in line for word in words)]
