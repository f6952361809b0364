"""The backend for `torch.compile`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node

from .. import _core
from . import private
from .aot_graphs import dense_order, nodes_for_pytorch
from .crossing import following_inputs, piece_function
from .describe import graph_of_piece
from .fallback import REFUSALS, Fallback, refuse_unknown_ops
from .pieces import Cutter, Piece, PieceFunction
from .placement import CPU, Placement

Compiler = Callable[[_core.Graph], Callable[..., Any]]


class Unpadder:
    """Cuts each padded output to its true sizes, and leaves those out. An `Executor` has done so already."""

    def __init__(self, graph: _core.Graph) -> None:
        self.names = [getattr(output, "name", "") for output in graph.outputs]
        self.padded = graph.host_sizes
        self.sizes = {name for dims in self.padded.values() for name in dims if name}

    def __call__(self, results: Sequence[Any]) -> Sequence[Any]:
        if not self.names or len(results) == len(self.names) - len(self.sizes):
            return results
        if len(results) != len(self.names):
            raise ValueError(f"the compiled function gave {len(results)} outputs, and its graph has {len(self.names)}")
        named = dict(zip(self.names, results, strict=True))
        for name, dims in self.padded.items():
            named[name] = named[name][tuple(slice(size and int(named[size])) for size in dims)].contiguous()
        pairs = zip(self.names, results, strict=True)
        return [named[name] if name in self.padded else result for name, result in pairs if name not in self.sizes]


def restorer(node: Node, declared: Any) -> Callable[[Any], Any]:
    """Gives an output the dtype that it has before lowering, and the layout by which PyTorch takes views of it."""
    like = node.meta.get("val")
    if not isinstance(like, torch.Tensor) or declared is None:
        number = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(like))
        return number or (lambda output: output)
    dtype, order = getattr(torch, declared.dtype), dense_order(like) if like.dim() == declared.ndim else None
    is_contiguous = order == list(range(like.dim()))

    def restore(output: torch.Tensor) -> torch.Tensor:
        # Autograd forbids writing to a view that a compiled function returns, unless it has made that view itself.
        if order is None or (
            not private.is_view(output) and (output if is_contiguous else output.permute(order)).is_contiguous()
        ):
            return output if output.dtype is dtype else output.to(dtype)
        return torch.empty_permuted(output.shape, order, dtype=dtype, device=output.device).copy_(output)

    return restore


class Lowered(NamedTuple):
    source: _core.Graph
    graph: _core.Graph


class Backend:
    def __init__(self, to: Any, compiler: Compiler | None, allows_fallback: bool, options: dict[str, Any]) -> None:
        self.__name__ = "primref"
        self.to, self.compiler, self.allows_fallback, self.options = to, compiler, allows_fallback, options

    def __call__(self, module: GraphModule, examples: Sequence[Any], **settings: Any) -> Any:
        # The forward and the backward graph share it, so that an op is reported once.
        fallback = Fallback(self.allows_fallback)
        return private.aten_backend(lambda graph: self.compile_module(graph, fallback))(module, examples, **settings)

    def compile_module(self, module: GraphModule, fallback: Fallback) -> Any:
        """Takes a functional graph of ATen ops."""
        outside = nodes_for_pytorch(module)
        cutter = Cutter(module)
        graphs: dict[Piece, Lowered] = {}
        for calls in cutter.runs_of_calls(outside.__contains__):
            if not (whole := cutter.piece(calls)).computes_tensors:
                continue
            try:
                graphs[whole] = self.lowered(whole, self.to, self.options)
            except REFUSALS:
                # What only the target lacks is the caller's to mend, so it is raised again here.
                pieces = fallback.pieces_of(cutter, calls, self.lowered_to_prims)
                graphs |= {piece: self.lowered(piece, self.to, self.options) for piece in pieces}
        fallback.report()
        functions = {
            piece: following_inputs(piece, self.compiled, self.compiled(piece, graphs[piece])) for piece in graphs
        }
        return cutter.replace(functions).forward

    def lowered(self, piece: Piece, to: Any, options: dict[str, Any]) -> Lowered:
        gathers = self.compiler is None and Placement.of_piece(piece, None).gathers
        source = graph_of_piece(piece, may_write=False, gathers=gathers)
        graph = _core.decompose(source, to, **options)
        refuse_unknown_ops(_core.unknown_ops(graph, self.to, self.options.get("keep", ())))
        return Lowered(source, graph)

    def lowered_to_prims(self, piece: Piece) -> Lowered:
        return self.lowered(piece, "prims", {"rules": self.options.get("rules")})

    def compiled(self, piece: Piece, lowered: Lowered | None = None) -> PieceFunction:
        source, graph = lowered or self.lowered(piece, self.to, self.options)
        if self.compiler:
            run = piece_function(piece, graph, self.users_function(graph), CPU)
        else:
            placement = Placement.of_piece(piece, None)
            run = piece_function(piece, graph, placement.function_of(graph), placement.device)
        has_verdict, without_padding = graph.has_verdict, Unpadder(graph)
        restorers = list(map(restorer, piece.outputs, source.outputs))

        def primref_piece(*inputs: Any) -> list[Any]:
            results = without_padding(run(*inputs))
            if has_verdict and not results[-1]:
                raise RuntimeError("one of the compiled graph's checks has failed")
            return [restore(output) for restore, output in zip(restorers, results, strict=False)]

        return primref_piece

    def users_function(self, graph: _core.Graph) -> Callable[..., Any]:
        """PyTorch does not lend a tensor that requires gradients to just any library."""
        assert self.compiler is not None
        run = self.compiler(graph)
        return lambda *inputs: run(*(x.detach() if isinstance(x, torch.Tensor) else x for x in inputs))


def compile_backend(
    to: Any = "prims", compiler: Compiler | None = None, *, fallback: bool = True, **options: Any
) -> Any:
    """A backend for `torch.compile` that lowers each graph to the target `to`, with the options of `decompose`.

    `compiler(graph)` returns a function from the graph's inputs to its output, or a list or tuple of several. They are
    DLPack tensors or numbers. By default the backend of the tensors' device runs the graph. PyTorch runs the ops that
    primref cannot lower, and a warning names them. With `fallback=False` they are an error.
    """
    return Backend(to, compiler, fallback, options)
