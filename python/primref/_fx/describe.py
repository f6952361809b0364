"""An FX graph in the export schema's vocabulary, for primref's reader."""

import enum
import functools
import json
import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import GraphModule, Node

from .. import _core
from . import devices, private, submodules
from .literals import with_literals_as_nodes
from .pieces import Piece
from .sizes import SYMBOLIC, described_number, described_range, plain_float

Description = dict[str, Any]

DTYPES = {getattr(torch, name): code for name, code in _core.export_dtype_codes().items()}
MEMORY_FORMATS = {
    torch.contiguous_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
    torch.preserve_format: 4,
}
STRIDED = 7
POSITIONAL, KEYWORD = 1, 2
# A graph's inputs are tensors and integers, so a piece gets any other symbolic number in a tensor.
NUMBERS_AS_TENSORS: dict[type, torch.dtype] = {torch.SymFloat: torch.float64, torch.SymBool: torch.bool}


def target_name(target: Any) -> str:
    if isinstance(target, private.OpOverload):
        return f"torch.ops.{target}"
    if isinstance(target, private.HigherOrderOperator):
        return f"torch.ops.{target.namespace}.{target.name()}"
    return f"{target.__module__}.{target.__name__}"


@functools.cache
def parameters_of(target: Any) -> tuple[str, list[str]]:
    """The op's name, and what its positional arguments go by."""
    if isinstance(target, private.OpOverload):
        return target_name(target), [argument.name for argument in private.schema_of(target).arguments]
    return target_name(target), [] if isinstance(target, private.HigherOrderOperator) else list("abc")


def code_of(dtype: torch.dtype) -> int:
    if dtype not in DTYPES:
        raise NotImplementedError(f"primref has no dtype {dtype}")
    return DTYPES[dtype]


def described_device(device: torch.device) -> Description:
    return {"type": device.type, "index": device.index}


def number_kind(number: Any) -> str:
    return (
        "bool"
        if isinstance(number, bool | torch.SymBool)
        else "float"
        if isinstance(number, float | torch.SymFloat)
        else "int"
    )


class Detail(enum.Enum):
    """How much of its source's metadata a node takes along."""

    # For a graph that may be saved as an archive.
    ALL = enum.auto()
    # The source line and the module, which are much quicker to pass.
    PLACE = enum.auto()
    # Also the source node's number, by which the lowered program gets all its metadata back.
    PLACE_AND_NUMBER = enum.auto()


class Origins:
    """The metadata of the source's nodes."""

    def __init__(self, detail: Detail) -> None:
        self.detail = detail
        self.nodes: list[Node] = []
        self.keeps_submodules = False

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def without_code(trace: str) -> str:
        return "".join(re.findall(r'File ".*?", line \d+,', trace))

    def describe(self, node: Node) -> dict[str, str]:
        meta = node.meta
        trace = meta.get("stack_trace") or ""
        modules = list((meta.get("nn_module_stack") or {}).items())
        custom = meta.get("custom") or {}
        described = {}
        if self.detail is not Detail.ALL:
            trace, modules = self.without_code(trace), modules if self.keeps_submodules else modules[-1:]
            custom = {key: value for key, value in custom.items() if key == "primref_origin"}
        elif function := meta.get("torch_fn"):
            described["torch_fn"] = ";".join(function)
        if self.detail is Detail.PLACE_AND_NUMBER:
            described["number"] = str(len(self.nodes))
            self.nodes.append(node)
        if "source_fn_stack" in meta:  # Its presence tells the reader that the export is strict.
            described["source_fn_stack"] = ""
        if trace:
            described["stack_trace"] = trace
        if modules:
            described["nn_module_stack"] = ";".join(f"{key},{path},{kind}" for key, (path, kind) in modules)
        if custom:
            described["custom"] = json.dumps(custom, default=repr)
        return described


class GraphDescriber:
    """One graph. With a `move` op, each move between devices becomes a node of its own."""

    def __init__(self, origins: Origins, move: str | None) -> None:
        self.origins = origins
        self.move = move
        self.nodes: list[Description] = []
        self.values: dict[str, Description] = {
            f"{kind}_values": {} for kind in ("tensor", "sym_int", "sym_float", "sym_bool")
        }
        # How an argument refers to each node's value. For several results, it is a list.
        self.references: dict[Node, Any] = {}

    def describe_module(self, module: GraphModule) -> Description:
        graph = with_literals_as_nodes(module).graph
        results = graph.output_node().args[0]
        calls = [node for node in graph.nodes if node.op not in ("placeholder", "get_attr", "output")]
        outputs = results if isinstance(results, tuple | list) else [results]
        return self.describe(graph.find_nodes(op="placeholder"), calls, outputs)

    def describe(self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Any]) -> Description:
        described_inputs = list(map(self.add_input, inputs))
        for node in nodes:
            if node.op != "call_function":
                raise NotImplementedError(f"node '{node.name}' is a {node.op}, and primref takes graphs of ATen ops")
            if node.target is operator.getitem:
                self.references[node] = self.references[node.args[0]][node.args[1]]
            else:
                self.add_call(node)
        results = list(map(self.argument, outputs))
        return {"inputs": described_inputs, "outputs": results, "nodes": self.nodes, **self.values}

    def add_input(self, node: Node) -> Description:
        self.references[node] = self.define(node.name, node.meta.get("val"))
        return self.reference_to(node)

    def reference_to(self, node: Node) -> Description:
        if node not in self.references:
            region = operator.attrgetter(str(node.target))(node.graph.owning_module)
            if not isinstance(region, GraphModule):
                raise NotImplementedError(f"primref has no argument of the type {type(region).__name__}")
            graph = GraphDescriber(self.origins, self.move).describe_module(region)
            self.references[node] = {"as_graph": {"name": node.target, "graph": graph}}
        reference: Description | list[Description] = self.references[node]
        return {"as_list": reference} if isinstance(reference, list) else reference

    def define(self, name: str, value: Any) -> Description:
        if isinstance(value, torch.Tensor):
            if value.layout is not torch.strided or private.is_wrapper_subclass(value):
                kind = type(value).__name__ if value.layout is torch.strided else value.layout
                raise NotImplementedError(f"'{name}' is a {kind} tensor, and primref has only plain, strided ones")
            self.values["tensor_values"][name] = {
                "dtype": code_of(value.dtype),
                "sizes": [{"as_int": n} if type(n) is int else described_number(n) for n in value.shape],
                "strides": [{"as_int": n} if type(n) is int else described_number(n) for n in value.stride()],
                "storage_offset": described_number(value.storage_offset()),
                "requires_grad": value.requires_grad,
                "device": described_device(value.device),
                "layout": STRIDED,
            }
            return {"as_tensor": {"name": name}}
        if isinstance(value, SYMBOLIC):
            kind = number_kind(value)
            self.values[f"sym_{kind}_values"][name] = described_number(value)
            return {f"as_sym_{kind}": {"as_name": name}}
        return self.argument(value)

    def argument(self, value: Any) -> Description:
        kind = type(value)
        if kind is Node:
            return self.reference_to(value)
        if value is None:
            return {"as_none": True}
        if isinstance(value, list | tuple):
            return (
                {"as_ints": value}
                if all(type(x) is int for x in value)
                else {"as_list": list(map(self.argument, value))}
            )
        if isinstance(value, bool | int | float):
            return described_number(value)
        if isinstance(value, str):
            return {"as_string": value}
        if kind is complex:
            return {"as_complex": {"real": plain_float(value.real), "imag": plain_float(value.imag)}}
        if kind is torch.dtype:
            return {"as_scalar_type": code_of(value)}
        if kind is torch.device:
            return {"as_device": described_device(value)}
        if kind is torch.memory_format:
            return {"as_memory_format": MEMORY_FORMATS[value]}
        if kind is torch.layout:
            return {"as_layout": STRIDED if value is torch.strided else 0}
        if isinstance(value, dict):
            return {"as_string_to_argument": {key: self.argument(item) for key, item in value.items()}}
        if isinstance(value, private.OpOverload | private.HigherOrderOperator):
            return {"as_operator": target_name(value)}
        raise NotImplementedError(f"primref has no argument of the type {kind.__name__}")

    def results(self, node: Node | None, name: str, value: Any) -> Any:
        """An item that nothing takes gets a name all the same."""
        if not isinstance(value, list | tuple):
            if isinstance(value, int | float):
                self.values[f"sym_{number_kind(value)}_values"][name] = described_number(value)
                return {f"as_sym_{number_kind(value)}": {"as_name": name}}
            return self.define(name, value)
        takers = (
            {user.args[1]: user for user in reversed(node.users) if user.target is operator.getitem} if node else {}
        )
        return [
            self.results(takers.get(i), takers[i].name if i in takers else f"{name}_unused_{i}", x)
            for i, x in enumerate(value)
        ]

    def add_call(self, node: Node) -> None:
        op = node.target
        args, kwargs = devices.with_operands_moved(node, self.moved) if self.move else (node.args, node.kwargs)
        if private.indexes_within_flex_attention(node):
            op, args = torch.ops.aten.index.Tensor, (args[3], args[4:])
        target, names = parameters_of(op)
        inputs = [
            {"name": names[i] if i < len(names) else "", "arg": self.argument(x), "kind": POSITIONAL}
            for i, x in enumerate(args)
        ]
        inputs += [{"name": name, "arg": self.argument(x), "kind": KEYWORD} for name, x in kwargs.items()]
        results = self.references[node] = self.results(node, node.name, node.meta.get("val"))
        call: Description = {"target": target, "inputs": inputs, "metadata": self.origins.describe(node)}
        is_several = isinstance(results, list)
        if isinstance(op, private.HigherOrderOperator):
            call["is_hop_single_tensor_return"] = not is_several
        elif isinstance(op, private.OpOverload) and len(private.schema_of(op).returns) < 2:
            is_several = False
        outputs = results if is_several else [] if results == {"as_none": True} else [results]
        call["outputs"] = [{"as_optional_tensors": x} if isinstance(x, list) else x for x in outputs]
        self.nodes.append(call)

    def moved(self, operand: Node, device: torch.device, user: Node) -> Node:
        stand_in = Node(torch.fx.Graph(), f"{operand.name}_for_{user.name}", "placeholder", "", (), {})
        if stand_in.name not in self.values["tensor_values"]:
            # Unlike the method `to`, the op needs no driver for a fake tensor.
            result = self.define(stand_in.name, torch.ops.aten._to_copy.default(operand.meta["val"], device=device))
            inputs = [{"name": "self", "arg": self.argument(operand)}]
            if self.move == devices.MOVE:
                inputs.append({"name": "device", "arg": self.argument(device)})
            self.nodes.append(
                {"target": self.move, "inputs": inputs, "outputs": [result], "metadata": self.origins.describe(user)}
            )
        self.references[stand_in] = {"as_tensor": {"name": stand_in.name}}
        return stand_in


def input_spec(spec: Any) -> Description:
    argument = {"arg": {"name": spec.arg.name}}
    if spec.kind == InputKind.USER_INPUT:
        return (
            {"constant_input": {"name": spec.arg.name}}
            if isinstance(spec.arg, ConstantArgument)
            else {"user_input": {}}
        )
    kind = "tensor_constant" if spec.kind == InputKind.CONSTANT_TENSOR else spec.kind.name.lower()
    return {kind: argument | {f"{kind}_name": spec.target, "persistent": bool(spec.persistent)}}


def output_spec(spec: Any) -> Description:
    kind = spec.kind.name.lower()
    subject = kind.removeprefix("gradient_to_").removesuffix("_mutation")
    has_target = spec.kind != OutputKind.USER_OUTPUT and spec.target is not None
    return {kind: {"arg": {"name": spec.arg.name}} | ({f"{subject}_name": spec.target} if has_target else {})}


def tree_text(spec: Any, named_tuples: dict[str, Description]) -> str:
    """As PyTorch writes it. A type that it has no name for, such as most named tuples, becomes a plain container."""

    def tree(part: Any) -> Description:
        if part.is_leaf():
            return {"type": None, "context": None, "children_spec": []}
        children = [tree(child) for child in part.children()]
        shallow = private.pytree.TreeSpec(part.type, part.context, [private.pytree.tree_structure(0)] * len(children))
        fields = getattr(part.context, "_fields", None)
        try:
            described: Description = json.loads(private.pytree.treespec_dumps(shallow))[1]
        except (NotImplementedError, TypeError):
            described = (
                {"type": "builtins.dict", "context": json.dumps(fields)}
                if fields
                else {"type": "builtins.tuple", "context": "null"}
            )
        if fields and described["type"] == "collections.namedtuple":
            named_tuples[described["context"]] = {"field_names": fields}
        return described | {"children_spec": children}

    return json.dumps([1, tree(spec)])


def graph_from(
    graph: Description,
    parts: Description,
    ranges: Any,
    guards: list[str],
    weights: Any,
    keeps_submodules: bool = False,
    is_piece: bool = False,
) -> _core.Graph:
    """`parts` are the signature and the calls. Weights that share a storage are known to."""
    program = {
        "graph_module": {"graph": graph, **parts},
        "range_constraints": {str(size): described_range(bounds) for size, bounds in ranges.items()},
        "schema_version": {"major": 8},
        "torch_version": str(torch.__version__),
        "guards_code": guards,
        "is_piece": is_piece,
    }
    places = {
        name: (private.storage_key(weight), weight.dtype, weight.shape, weight.stride(), weight.storage_offset())
        for name, weight in weights.items()
        if isinstance(weight, torch.Tensor)
    }
    text = json.dumps(program, check_circular=False)
    return _core.from_exported_program(text, places, [devices.MOVE_SCHEMA], keeps_submodules)


def weights_of(program: torch.export.ExportedProgram) -> dict[str, Any]:
    return {**program.state_dict, **program.constants}


def graph_of_program(program: torch.export.ExportedProgram, origins: Origins, gathers: bool = False) -> _core.Graph:
    """With `gathers`, the graph is to run on one device, wherever its tensors are recorded."""
    signature = program.graph_signature
    named_tuples: dict[str, Description] = {}
    calls: list[Description] = [{"fqn": entry.fqn} for entry in program.module_call_graph]
    for described, entry in zip(calls, program.module_call_graph, strict=True):
        if call := entry.signature:
            trees = {part: tree_text(getattr(call, part), named_tuples) for part in ("in_spec", "out_spec")}
            edges = submodules.described_edges(call) if entry.fqn else {"inputs": [], "outputs": []}
            described["signature"] = {**edges, "forward_arg_names": call.forward_arg_names, **trees}
    origins.keeps_submodules = origins.detail is Detail.PLACE_AND_NUMBER and submodules.has_preserved_calls(program)
    specs = {
        "input_specs": list(map(input_spec, signature.input_specs)),
        "output_specs": list(map(output_spec, signature.output_specs)),
    }
    parts = {"signature": specs, "module_call_graph": calls, "treespec_namedtuple_fields": named_tuples}
    weights = weights_of(program)
    module = program.graph_module
    graph = GraphDescriber(origins, devices.move_among(devices.used_by(module), gathers)).describe_module(module)
    return graph_from(
        graph, parts, program.range_constraints, private.guards_of(program), weights, origins.keeps_submodules
    )


class PieceDescriber(GraphDescriber):
    """With `may_write`, it tells which inputs share memory, since a write to one shows in the others."""

    def __init__(self, piece: Piece, may_write: bool, gathers: bool) -> None:
        used = {devices.device_of(node) for node in (*piece.inputs, *piece.nodes)} - {None}
        super().__init__(Origins(Detail.ALL), devices.move_among(used, gathers))
        self.may_write = may_write
        self.actual_inputs = piece.actual_inputs

    def add_input(self, node: Node) -> Description:
        value = node.meta.get("val")
        if dtype := NUMBERS_AS_TENSORS.get(type(value)):
            holder = self.define(f"{node.name}_in_tensor", torch.empty((), dtype=dtype, device="cpu"))
            item = {"target": "torch.ops.aten._local_scalar_dense.default", "inputs": [{"name": "self", "arg": holder}]}
            self.nodes.append(item | {"outputs": [super().add_input(node)]})
            return holder
        if node in self.actual_inputs:
            self.references[node] = self.define(node.name, self.actual_inputs[node])
            return self.reference_to(node)
        described = super().add_input(node)
        if self.may_write and isinstance(value, torch.Tensor):
            self.values["tensor_values"][node.name]["storage"] = str(private.storage_key(value))
        return described


def graph_of_piece(piece: Piece, may_write: bool, gathers: bool) -> _core.Graph:
    if any(isinstance(node.meta.get("val"), tuple | list) for node in (*piece.inputs, *piece.outputs)):
        raise NotImplementedError("a list of tensors cannot pass between PyTorch and primref")
    specs: Description = {
        "input_specs": [{"user_input": {}}] * len(piece.inputs),
        "output_specs": [{"user_output": {}}] * len(piece.outputs),
    }
    ranges: dict[Any, Any] = {}
    for number in (node.meta.get("val") for node in piece.inputs):
        if isinstance(number, torch.SymInt):
            known = number.node.shape_env.var_to_range
            ranges |= {symbol: known[symbol] for symbol in number.node.expr.free_symbols if symbol in known}
    graph = PieceDescriber(piece, may_write, gathers).describe(piece.inputs, piece.nodes, piece.outputs)
    return graph_from(graph, {"signature": specs}, ranges, [], {}, is_piece=True)
