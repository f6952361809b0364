"""Running an export on one of primref's backends."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Node

from .. import _core
from . import devices, private
from .crossing import follow_torch_generator, following_inputs, piece_function, places_of_views, with_views_apart
from .describe import Detail, Origins, graph_of_piece, graph_of_program, weights_of
from .fallback import REFUSALS, Fallback, refuse_unknown_ops
from .pieces import Cutter, Piece, PieceFunction
from .placement import Placement
from .retracing import has_transforms, retraced


class Runner:
    """Runs an export on a primref backend, by default that of its tensors' device.

    It is called as `program.module()` is, and reads and writes the program's own weights and the caller's tensors,
    without copies. There is no autograd. Random ops follow `torch.manual_seed`, or with a `seed`, draw the same in each
    call. PyTorch runs the ops that primref cannot, and a warning names them. With `fallback=False` they are an error.
    """

    def __init__(
        self, program: ExportedProgram, backend: str | None = None, *, seed: int | None = None, fallback: bool = True
    ) -> None:
        gpus = {str(device) for device in devices.used_by(program.graph_module) if device.type == "cuda"}
        if gpus and backend in ("cuda", *gpus):
            # Each piece then runs where its tensors are.
            backend = None
        _core.require_backend(backend or "cpu")
        try:
            self._run = run_whole(program, backend, seed)
        except REFUSALS:
            left_to_pytorch = Fallback(fallback)
            # A piece cannot end within a transform.
            plain = retraced(program) if has_transforms(program) else program
            self._run = run_in_pieces(plain, backend, seed, left_to_pytorch)
            left_to_pytorch.report()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)


def has_lazy_sign(node: Node) -> bool:
    """primref's tensors cannot say that they are conjugated or negated as they are read. It would return a copy."""
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor) or not (value.is_conj() or value.is_neg()):
        return False
    # PyTorch also records the flag on some new tensors, such as an inverse Fourier transform.
    op = node.target
    return not isinstance(op, private.OpOverload) or any(one.alias_info for one in private.schema_of(op).returns)


def literals_of(program: ExportedProgram) -> set[str]:
    """The inputs that stand for a `torch.tensor(...)` in the model's code."""
    calls = program.graph.find_nodes(op="call_function", target=torch.ops.aten.lift_fresh_copy.default)
    return {call.args[0].name for call in calls}.intersection(program.graph_signature.inputs_to_lifted_tensor_constants)


def run_whole(program: ExportedProgram, backend: str | None, seed: int | None) -> Callable[..., Any]:
    if any(map(has_lazy_sign, program.graph.output_node().all_input_nodes)):
        raise NotImplementedError("only PyTorch can return a view that is conjugated or negated")
    results = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    returned = [node for node, spec in results if not spec.kind.name.endswith(("_MUTATION", "TOKEN"))]
    placement = Placement.of_module(program.graph_module, returned, backend)
    graph = graph_of_program(program, Origins(Detail.ALL), placement.gathers)
    executor = placement.executor(graph, seed)
    draws_from_torch = seed is None and graph.is_random
    state = weights_of(program)
    weights = {one.name: state[one.target] for one in graph.inputs if one.role != "input"}
    weight_ids = set(map(id, weights.values()))
    # Nobody can change a literal, so one copy on the GPU serves all calls.
    for name in literals_of(program).intersection(placement.moved_inputs):
        weights[name] = placement.moved(weights[name])
        placement.moved_inputs.remove(name)
    moved_weights = {name: weights[name] for name in placement.moved_inputs if name in weights}
    executor._lend({name: weight for name, weight in weights.items() if name not in moved_weights})
    names = [one.name for one in graph.inputs if one.role == "input"]
    views = places_of_views(returned)
    input_form, output_form = program.call_spec
    is_training_step = any(spec.kind == OutputKind.LOSS_OUTPUT for spec in program.graph_signature.output_specs)

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            leaves = input_form.flatten_up_to((args, kwargs))
        except ValueError as error:
            raise TypeError(f"the program takes arguments of the form {input_form}: {error}") from None
        if draws_from_torch:
            follow_torch_generator()
        outputs = placement.run(executor, dict(zip(names, leaves, strict=True), **moved_weights))[: len(returned)]
        outputs = with_views_apart(outputs, views, leaves, weight_ids)
        return tuple(outputs) if is_training_step else private.pytree.tree_unflatten(outputs, output_form)

    return run


def run_in_pieces(
    program: ExportedProgram, backend: str | None, seed: int | None, fallback: Fallback
) -> Callable[..., Any]:
    whole = program.module()
    module = in_pieces(whole, backend, fallback)
    private.copy_calling_hooks(whole, module)
    gpus = [device.index for device in devices.used_by(whole) if device.type == "cuda"]

    def run(*args: Any, **kwargs: Any) -> Any:
        with torch.no_grad(), torch.random.fork_rng(devices=gpus, enabled=seed is not None):
            if seed is not None:
                for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
                    generator.manual_seed(seed)
            return module(*args, **kwargs)

    return run


def in_pieces(module: GraphModule, backend: str | None, fallback: Fallback) -> GraphModule:
    def compiled(piece: Piece) -> PieceFunction:
        placement = Placement.of_piece(piece, backend)
        graph = graph_of_piece(piece, may_write=True, gathers=placement.gathers)
        refuse_unknown_ops(_core.unknown_ops(graph))
        run = piece_function(piece, graph, placement.function_of(graph), placement.device)
        views = places_of_views(piece.outputs)
        return lambda *inputs: with_views_apart(list(run(*inputs)), views, inputs)

    outside = {node for node in module.graph.nodes if private.is_glue(node) or has_lazy_sign(node)}
    for wrapper in module.graph.find_nodes(
        op="call_function", target=torch.ops.higher_order.wrap_with_set_grad_enabled
    ):
        region = wrapper.args[1].target
        module.add_submodule(region, in_pieces(operator.attrgetter(region)(module), backend, fallback))
        outside.add(wrapper)
    outside.update(autocast_spans(module, fallback))
    cutter = Cutter(module)
    runs = cutter.runs_of_calls(outside.__contains__)
    pieces = [piece for calls in runs for piece in fallback.pieces_of(cutter, calls, compiled)]
    return cutter.replace({piece: following_inputs(piece, compiled, compiled(piece)) for piece in pieces})


def autocast_spans(module: GraphModule, fallback: Fallback) -> list[Node]:
    """The nodes from the start of an autocast region to its end, where the export has not made a graph of them."""
    spans, depth = [], 0
    for node in module.graph.nodes:
        depth += node.target is private.enter_autocast
        if depth > 0:
            spans.append(node)
            fallback.reasons.setdefault("autocast", "primref cannot split a region of autocast")
        depth -= node.target is private.exit_autocast
    return spans
