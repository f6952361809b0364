"""An FX graph in the export schema's vocabulary, for primref's reader."""

import functools
import json
import operator
import re
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import GraphModule, Node

from .. import _core
from . import devices, private
from .literals import with_literals_as_nodes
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


class Origins:
    """The metadata of the source's nodes. With `by_number`, a node takes along its number, and what messages need."""

    def __init__(self, by_number: bool) -> None:
        self.by_number = by_number
        self.nodes: list[Node] = []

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
        if self.by_number:
            trace, modules = self.without_code(trace), modules[-1:]
            custom = {key: value for key, value in custom.items() if key == "primref_origin"}
            described["number"] = str(len(self.nodes))
            self.nodes.append(node)
        elif function := meta.get("torch_fn"):
            described["torch_fn"] = ";".join(function)
        if trace:
            described["stack_trace"] = trace
        if modules:
            described["nn_module_stack"] = ";".join(f"{key},{path},{kind}" for key, (path, kind) in modules)
        if custom:
            described["custom"] = json.dumps(custom, default=repr)
        return described


class GraphDescriber:
    """One graph. `mixes_devices` makes each move between devices a node of its own."""

    def __init__(self, module: GraphModule, origins: Origins, mixes_devices: bool) -> None:
        self.module = module
        self.origins = origins
        self.mixes_devices = mixes_devices
        self.nodes: list[Description] = []
        self.values: dict[str, Description] = {
            f"{kind}_values": {} for kind in ("tensor", "sym_int", "sym_float", "sym_bool")
        }
        # How an argument refers to each node's value. For several results, it is a list.
        self.references: dict[Node, Any] = {}

    def describe(self) -> Description:
        inputs = []
        outputs = []
        for node in self.module.graph.nodes:
            if node.op == "placeholder":
                inputs.append(self.define(node.name, node.meta.get("val")))
                self.references[node] = inputs[-1]
            elif node.op == "get_attr":
                region = GraphDescriber(operator.attrgetter(node.target)(self.module), self.origins, self.mixes_devices)
                self.references[node] = {"as_graph": {"name": node.target, "graph": region.describe()}}
            elif node.op == "output":
                results = node.args[0]
                outputs = [self.argument(x) for x in (results if isinstance(results, tuple | list) else [results])]
            elif node.op != "call_function":
                raise NotImplementedError(f"node '{node.name}' is a {node.op}, and primref takes graphs of ATen ops")
            elif node.target is operator.getitem:
                self.references[node] = self.references[node.args[0]][node.args[1]]
            else:
                self.add_call(node)
        return {"inputs": inputs, "outputs": outputs, "nodes": self.nodes, **self.values}

    def define(self, name: str, value: Any) -> Description:
        if isinstance(value, torch.Tensor):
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
            reference = self.references[value]
            return {"as_list": reference} if isinstance(reference, list) else reference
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
        target, names = parameters_of(node.target)
        args, kwargs = devices.with_operands_moved(node, self.moved) if self.mixes_devices else (node.args, node.kwargs)
        inputs = [
            {"name": names[i] if i < len(names) else "", "arg": self.argument(x), "kind": POSITIONAL}
            for i, x in enumerate(args)
        ]
        inputs += [{"name": name, "arg": self.argument(x), "kind": KEYWORD} for name, x in kwargs.items()]
        results = self.references[node] = self.results(node, node.name, node.meta.get("val"))
        call: Description = {"target": target, "inputs": inputs, "metadata": self.origins.describe(node)}
        is_several = isinstance(results, list)
        if isinstance(node.target, private.HigherOrderOperator):
            call["is_hop_single_tensor_return"] = not is_several
        elif isinstance(node.target, private.OpOverload) and len(private.schema_of(node.target).returns) < 2:
            is_several = False
        outputs = results if is_several else [] if results == {"as_none": True} else [results]
        call["outputs"] = [{"as_optional_tensors": x} if isinstance(x, list) else x for x in outputs]
        self.nodes.append(call)

    def moved(self, operand: Node, device: torch.device, user: Node) -> Node:
        stand_in = Node(torch.fx.Graph(), f"{operand.name}_for_{user.name}", "placeholder", "", (), {})
        if stand_in.name not in self.values["tensor_values"]:
            result = self.define(stand_in.name, operand.meta["val"].to(device))
            inputs = [{"name": "self", "arg": self.argument(operand)}, {"name": "device", "arg": self.argument(device)}]
            self.nodes.append(
                {"target": devices.MOVE, "inputs": inputs, "outputs": [result], "metadata": self.origins.describe(user)}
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
    module: GraphModule, parts: Description, ranges: Any, guards: list[str], weights: Any, origins: Origins
) -> _core.Graph:
    """`parts` are the signature and the calls. Weights that share a storage are known to."""
    module = with_literals_as_nodes(module)
    graph = GraphDescriber(module, origins, len(devices.used_by(module)) > 1).describe()
    program = {
        "graph_module": {"graph": graph, **parts},
        "range_constraints": {str(size): described_range(bounds) for size, bounds in ranges.items()},
        "schema_version": {"major": 8},
        "torch_version": str(torch.__version__),
        "guards_code": guards,
    }
    places = {
        name: (private.storage_key(weight), weight.dtype, weight.shape, weight.stride(), weight.storage_offset())
        for name, weight in weights.items()
        if isinstance(weight, torch.Tensor)
    }
    return _core.from_exported_program(json.dumps(program, check_circular=False), places, [devices.MOVE_SCHEMA])


def graph_of_program(program: torch.export.ExportedProgram, origins: Origins) -> _core.Graph:
    signature = program.graph_signature
    named_tuples: dict[str, Description] = {}
    calls: list[Description] = [{"fqn": entry.fqn} for entry in program.module_call_graph]
    if call := program.module_call_graph and program.module_call_graph[0].signature:
        trees = {part: tree_text(getattr(call, part), named_tuples) for part in ("in_spec", "out_spec")}
        calls[0]["signature"] = {"inputs": [], "outputs": [], "forward_arg_names": call.forward_arg_names, **trees}
    specs = {
        "input_specs": list(map(input_spec, signature.input_specs)),
        "output_specs": list(map(output_spec, signature.output_specs)),
    }
    parts = {"signature": specs, "module_call_graph": calls, "treespec_namedtuple_fields": named_tuples}
    weights = {**program.state_dict, **program.constants}
    return graph_from(
        program.graph_module, parts, program.range_constraints, private.guards_of(program), weights, origins
    )


def graph_of_module(module: GraphModule) -> _core.Graph:
    """For a functional graph of ATen ops whose every input is an argument, as `torch.compile` makes them."""
    inputs = module.graph.find_nodes(op="placeholder")
    outputs = module.graph.output_node().args[0]
    specs: Description = {
        "input_specs": [{"user_input": {}}] * len(inputs),
        "output_specs": [{"user_output": {}}] * len(outputs),
    }
    return graph_from(module, {"signature": specs}, {}, [], {}, Origins(by_number=False))
