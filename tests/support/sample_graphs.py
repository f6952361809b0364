"""Graph files for the tests of pictures."""

import json

HOSTILE_NAMES = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "<!--<script>",
    '"]; n0 -> n0 [label="',
    "back\\slash \\N \\n \\",
    "&amp; &lt; & &#65;",
    "größe 層 😀",
    "__proto__",
]


def node(op, args, name, module="", **keys):
    return {"op": op, "args": args, "outputs": [{"name": name}], "origin": {"module": module}, **keys}


def ref(name):
    return {"ref": name}


def write_graph(path, inputs, nodes, outputs):
    graph = {"format": "primref.graph", "version": 1, "inputs": inputs, "nodes": nodes, "outputs": outputs}
    path.write_text(json.dumps(graph))
    return path


def tensor(name, shape, dtype="float32"):
    return {"name": name, "dtype": dtype, "shape": shape}


def two_lookups(folder):
    """Two calls of one op, from one line of one module, and a node that nothing reads."""
    origin = {"module": "net.lookup", "source": "model.py:7"}
    nodes = [
        node("aten.index_select.default", [ref("x"), 0, ref("rows")], "picked", origin=origin),
        node("aten.index_select.default", [ref("picked"), 1, ref("columns")], "y", origin=origin),
        node("aten.neg.default", [ref("y")], "unused", "net"),
    ]
    inputs = [tensor("x", [5, 8]), tensor("rows", [3], "int32"), tensor("columns", ["k"], "int64")]
    return write_graph(folder / "two_lookups.json", inputs, nodes, ["y"])


def with_names(path, names):
    """Each name is that of an input, of a module and of a source line."""
    nodes = [
        node("aten.neg.default", [ref(name)], f"y{i}", origin={"module": name, "source": name})
        for i, name in enumerate(names)
    ]
    return write_graph(path, [tensor(name, [2]) for name in names], nodes, [f"y{i}" for i in range(len(names))])


def with_embedded_graph(folder):
    inner = {
        "inputs": [tensor("a", [5, 8]), tensor("i", [3], "int32")],
        "nodes": [node("aten.index_select.default", [ref("a"), 0, ref("i")], "b")],
        "outputs": ["b"],
    }
    call = node("higher_order.wrap", [{"graph": inner}, ref("x"), ref("at")], "y", arg_names=["body", "x", "at"])
    call["outputs"] = [tensor("y", [3, 8])]
    return write_graph(folder / "embedded.json", [tensor("x", [5, 8]), tensor("at", [3], "int32")], [call], ["y"])
