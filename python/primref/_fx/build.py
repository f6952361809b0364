"""An `ExportedProgram` from what primref's writer describes, with a fake tensor on each node."""

import dataclasses
import functools
import importlib
import json
import operator
from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallEntry, graph_signature
from torch.export.graph_signature import OutputKind, OutputSpec
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from .. import _core
from . import devices, private, submodules
from .describe import DTYPES, KEYWORD, MEMORY_FORMATS, Description, Origins
from .folding import inputs_and_weights
from .sizes import SYMBOLIC, SizeMaker

DTYPE_OF = {code: dtype for dtype, code in DTYPES.items()}
MEMORY_FORMAT_OF = {code: memory_format for memory_format, code in MEMORY_FORMATS.items()}
# These describe a node's value or its place in the source graph, so they do not pass to what replaces it.
OWN_METADATA = {"val", "tensor_meta", "example_value", "unbacked_bindings", "original_aten", "eager_input_vals"}


@functools.cache
def target_named(name: str) -> Any:
    if name == devices.MOVE:
        return torch.ops.aten._to_copy.default
    package, _, path = name.partition(".")
    return operator.attrgetter(path)(importlib.import_module(package))


@dataclasses.dataclass
class Context:
    """What the graphs of one program share."""

    sizes: SizeMaker
    origins: Origins
    devices: set[torch.device]
    has_unused_call: bool = False

    @functools.cached_property
    def usual_device(self) -> torch.device:
        return min(self.devices, key=str, default=torch.device("cpu"))


class GraphBuilder:
    def __init__(self, described: Description, context: Context, given_devices: list[torch.device | None]) -> None:
        self.described = described
        self.context = context
        self.graph = Graph()
        self.root = torch.nn.Module()
        self.nodes: dict[str, Node] = {}
        self.only_if_used: list[Node] = []
        self.copies: dict[tuple[Node, torch.device], Node] = {}
        # Of the node being built.
        self.device = context.usual_device
        self.operand_devices: list[torch.device | None] = []
        self.inputs = [self.add_input(*pair) for pair in zip(described["inputs"], given_devices, strict=False)]

    def finish(self) -> list[Any]:
        for call in self.described["nodes"]:
            self.add_call(call)
        results = list(map(self.argument, self.described["outputs"]))
        output = self.graph.output(results[0] if self.described["is_single_tensor_return"] else tuple(results))
        output.meta["val"] = map_arg(output.args[0], lambda node: node.meta["val"])
        for node in reversed(self.only_if_used):
            if not node.users:
                self.graph.erase_node(node)
        unused = (node for node in self.graph.nodes if not node.users and node.op == "call_function")
        self.context.has_unused_call |= any(map(devices.device_of, unused))
        return results

    def value_of(self, result: Description, is_input: bool = False) -> Any:
        """What a node's metadata says of one of its results."""
        ((kind, content),) = result.items()
        if kind == "as_tensor":
            meta = self.described["tensor_values"][content["name"]]
            return self.context.sizes.tensor(meta, DTYPE_OF[meta["dtype"]], self.device, is_input)
        if kind in ("as_tensors", "as_optional_tensors"):
            return [self.value_of(item) for item in items_of(result)]
        if name := name_of(result):
            return self.context.sizes.number(self.described[f"{kind[3:]}_values"][name], kind.removeprefix("as_sym_"))
        return self.argument(result)

    def add_input(self, described: Description, device: torch.device | None) -> Node:
        name = name_of(described) or f"fixed_{len(self.graph.nodes)}"
        self.device = device or self.context.usual_device
        node = self.nodes[name] = self.graph.placeholder(name)
        node.name = name
        self.set_value(node, self.value_of(described, is_input=True))
        return node

    def set_value(self, node: Node, value: Any) -> None:
        node.meta["val"] = value
        if self.context.sizes.unbound and (bindings := self.context.sizes.bindings_in(value)):
            node.meta["unbacked_bindings"] = bindings

    def argument(self, described: Description) -> Any:
        ((kind, content),) = described.items()
        if kind == "as_tensor":
            return self.nodes[content["name"]]
        if kind in ("as_int", "as_ints", "as_bool", "as_bools", "as_string", "as_strings", "as_int_lists"):
            return content
        if kind == "as_name":
            return self.nodes[content]
        if kind in ("as_sym_int", "as_sym_float", "as_sym_bool"):
            return self.argument(content)
        if kind in ("as_tensors", "as_optional_tensors", "as_sym_ints", "as_sym_floats", "as_sym_bools"):
            return list(map(self.argument, items_of(described)))
        return self.rare_argument(kind, content)

    def rare_argument(self, kind: str, content: Any) -> Any:
        readers: dict[str, Any] = {
            "as_none": lambda _: None,
            "as_float": float,
            "as_floats": lambda items: list(map(float, items)),
            "as_float_lists": lambda lists: [list(map(float, items)) for items in lists],
            "as_nested_tensors": lambda lists: [[self.nodes[item["name"]] for item in items] for items in lists],
            "as_string_to_argument": lambda entries: {key: self.argument(value) for key, value in entries.items()},
            "as_complex": lambda parts: complex(float(parts["real"]), float(parts["imag"])),
            "as_scalar_type": DTYPE_OF.get,
            "as_memory_format": MEMORY_FORMAT_OF.get,
            "as_layout": lambda _: torch.strided,
            "as_device": lambda device: torch.device(device["type"], device["index"]),
            "as_operator": target_named,
            "as_graph": self.add_region,
        }
        return readers[kind](content)

    def add_region(self, described: Description) -> Node:
        count = len(described["graph"]["inputs"])
        inner = GraphBuilder(described["graph"], self.context, ([None] * count + self.operand_devices)[-count:])
        inner.finish()
        self.root.add_module(described["name"], GraphModule(inner.root, inner.graph))
        return self.graph.get_attr(described["name"])

    def metadata_of(self, described: dict[str, str]) -> tuple[dict[str, Any], Node | None]:
        custom = json.loads(described["custom"]) if "custom" in described else None
        if "number" not in described:
            stack = submodules.module_stack(described["nn_module_stack"])
            return {"nn_module_stack": stack} | ({"custom": custom} if custom else {}), None
        origin = self.context.origins.nodes[int(described["number"])]
        meta = {key: value for key, value in origin.meta.items() if key not in OWN_METADATA}
        if custom:
            meta["custom"] = (meta.get("custom") or {}) | custom
            meta.pop("torch_fn", None)
        return meta, origin

    def add_call(self, call: Description) -> None:
        target = target_named(call["target"])
        meta, origin = self.metadata_of(call["metadata"])
        is_mixed = len(self.context.devices) > 1
        if is_mixed:
            self.note_operand_devices(call)
        args: list[Any] = []
        kwargs = {}
        is_move = call["target"] == devices.MOVE
        for given in call["inputs"]:
            value = self.argument(given["arg"])
            if given["kind"] == KEYWORD or (is_move and args):
                kwargs[given["name"]] = value
            else:
                args.append(value)
        if is_mixed:
            self.device = (origin and devices.device_of(origin)) or next(
                filter(None, self.operand_devices), self.context.usual_device
            )
            if isinstance(target, private.OpOverload) and not is_move:
                args, kwargs = map_arg((args, kwargs), self.on_device)
        if "device" in kwargs:
            kwargs = kwargs | {"device": self.device}

        results = call["outputs"]
        is_single = len(results) == 1 and call.get("is_hop_single_tensor_return", True)
        name = name_of(results[0]) if is_single else None
        node = self.graph.create_node("call_function", target, tuple(args), dict(kwargs), name)
        node.meta = meta
        if isinstance(target, private.HigherOrderOperator):
            for region in filter(lambda operand: operand.op == "get_attr", node.all_input_nodes):
                region.meta = dict(meta)
        if is_move:
            # The op that a tensor was moved for may have needed only its shape.
            self.only_if_used.append(node)
        values = list(map(self.value_of, results))
        self.set_value(node, values[0] if is_single else tuple(values) if results else None)
        self.name_results(node, results[0] if is_single else results)

    def name_results(self, node: Node, results: Any) -> None:
        if not isinstance(results, list) and (name := name_of(results)):
            self.nodes[name] = node
            return
        shared = {key: value for key, value in node.meta.items() if key not in OWN_METADATA}
        for position, item in enumerate(results if isinstance(results, list) else items_of(results)):
            if name_of(item) or items_of(item):
                taken = self.graph.create_node("call_function", operator.getitem, (node, position), None, name_of(item))
                taken.meta = shared | {"val": node.meta["val"][position]}
                self.only_if_used.append(taken)
                self.name_results(taken, item)

    def note_operand_devices(self, call: Description) -> None:
        """A region's inputs are the last of these."""
        operands = [self.argument(given["arg"]) for given in call["inputs"] if "as_graph" not in given["arg"]]
        leaves = private.pytree.tree_leaves(operands)
        self.operand_devices = [devices.device_of(leaf) for leaf in leaves if isinstance(leaf, Node)]

    def on_device(self, node: Node) -> Node:
        """Clean-up may have merged equal values of two devices. One that needs no input is made again."""
        value = node.meta.get("val")
        if not isinstance(value, torch.Tensor) or value.device == self.device:
            return node
        if (node, self.device) not in self.copies:
            if self.needs_no_input(node):
                args, kwargs = map_arg((node.args, node.kwargs), self.on_device)
                copy = self.graph.call_function(
                    node.target, args, kwargs | ({"device": self.device} if "device" in kwargs else {})
                )
            else:
                copy = self.graph.call_function(torch.ops.aten._to_copy.default, (node,), {"device": self.device})
            copy.meta = node.meta | {"val": value.to(self.device)}
            self.copies[node, self.device] = copy
        return self.copies[node, self.device]

    def needs_no_input(self, node: Node) -> bool:
        if not isinstance(node.target, private.OpOverload) or torch.Tag.nondeterministic_seeded in node.target.tags:
            return False
        return all(isinstance(x.meta["val"], SYMBOLIC) or self.needs_no_input(x) for x in node.all_input_nodes)


def name_of(argument: Description) -> str | None:
    ((kind, content),) = argument.items()
    name: str | None = content.get("name" if kind == "as_tensor" else "as_name") if isinstance(content, dict) else None
    return name


def items_of(argument: Description) -> list[Description]:
    ((kind, content),) = argument.items()
    if kind == "as_tensors":
        return [{"as_tensor": item} for item in content]
    return content if isinstance(content, list) else []


def argument_spec(value: Any) -> Any:
    if not isinstance(value, Node):
        return graph_signature.ConstantArgument("", value)
    kinds = {
        torch.SymInt: graph_signature.SymIntArgument,
        int: graph_signature.SymIntArgument,
        torch.SymFloat: graph_signature.SymFloatArgument,
        float: graph_signature.SymFloatArgument,
        torch.SymBool: graph_signature.SymBoolArgument,
        bool: graph_signature.SymBoolArgument,
    }
    return kinds.get(type(value.meta["val"]), graph_signature.TensorArgument)(value.name)


def output_spec(described: Description, result: Any) -> OutputSpec:
    ((kind, content),) = described.items()
    target = next((value for key, value in content.items() if key.endswith("_name")), None)
    return OutputSpec(OutputKind[kind.upper()], argument_spec(result), target)


def calls_of(
    source: ExportedProgram, lowered: _core.Graph, described: list[Description], nodes: dict[str, Node]
) -> list[ModuleCallEntry]:
    call = source.module_call_graph[0].signature
    if call is not None and len(lowered.outputs) > call.out_spec.num_leaves and lowered.has_verdict:
        with_verdict = private.pytree.tree_structure((0,) * (call.out_spec.num_leaves + 1))
        call = dataclasses.replace(call, out_spec=with_verdict)
    pairs = zip(source.module_call_graph[1:], described[1:], strict=True)
    others = (submodules.lowered_call(entry, written["signature"], nodes) for entry, written in pairs)
    return [ModuleCallEntry("", call and dataclasses.replace(call)), *others]


def with_written_frozen(state: dict[str, Any], outputs: list[OutputSpec]) -> dict[str, Any]:
    """PyTorch applies a mutation by `copy_`, which autograd refuses for a parameter that it trains. So a frozen
    parameter on the same memory takes its place."""
    for spec in outputs:
        if spec.kind == OutputKind.PARAMETER_MUTATION and state[spec.target].requires_grad:
            state[spec.target] = torch.nn.Parameter(state[spec.target].detach(), requires_grad=False)
    return state


def program_from(lowered: _core.Graph, source: ExportedProgram, origins: Origins) -> ExportedProgram:
    described = json.loads(_core.to_exported_program(lowered))
    placeholders = source.graph.find_nodes(op="placeholder")
    sizes = SizeMaker(described["range_constraints"], example_sizes(placeholders))
    context = Context(sizes, origins, devices.used_by(source.graph_module))
    given, state, constants = inputs_and_weights(lowered, source, context.usual_device)
    given_devices = [old and devices.device_of(old) for _, old in given]
    builder = GraphBuilder(described["graph_module"]["graph"], context, given_devices)
    input_specs = []
    for (spec, old), node in zip(given, builder.inputs, strict=True):
        if old is not None:
            if isinstance(spec.arg, graph_signature.ConstantArgument):
                node.name = node.target = old.name
            node.meta = {key: value for key, value in old.meta.items() if key not in OWN_METADATA} | node.meta
        input_specs.append(dataclasses.replace(spec, arg=dataclasses.replace(spec.arg, name=node.name)))
    results = builder.finish()
    output_specs = list(map(output_spec, described["graph_module"]["signature"]["output_specs"], results))

    symbols = {str(size): size for size in source.range_constraints if not size.is_Symbol} | sizes.symbols
    program = ExportedProgram(
        builder.root,
        builder.graph,
        graph_signature.ExportGraphSignature(input_specs, output_specs),
        with_written_frozen(state, output_specs),
        {symbols[name]: bounds for name, bounds in sizes.ranges.items() if name in symbols},
        calls_of(source, lowered, described["graph_module"]["module_call_graph"], builder.nodes),
        source.example_inputs,
        constants,
        # From a functional program, PyTorch drops a call that is there only to write or to refuse.
        verifiers=[private.verifier_for(is_functional=not (lowered.may_write or context.has_unused_call))],
    )
    kept = ("custom", "treespec_namedtuple_fields")
    program.graph_module.meta.update({key: value for key, value in source.graph_module.meta.items() if key in kept})
    private.set_guards(program, described["guards_code"])
    return program


def example_sizes(placeholders: list[Node]) -> dict[str, int]:
    examples = {}
    for node in placeholders:
        value = node.meta.get("val")
        for size in value.shape if isinstance(value, torch.Tensor) else [value]:
            for symbol in (
                size.node.expr.free_symbols if isinstance(size, torch.SymInt) and size.node.has_hint() else ()
            ):
                if (
                    symbol.name not in examples
                    and (hint := private.example_of(size.node.shape_env, symbol)) is not None
                ):
                    examples[symbol.name] = int(hint)
    return examples
