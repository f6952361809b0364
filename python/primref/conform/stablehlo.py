"""What the adapters for compilers of StableHLO share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import Graph, Tensor, bind_sizes, to_stablehlo
from .arrays import array_literal, as_array, as_tensor

Module = Callable[[list[np.ndarray]], list[np.ndarray]]


class StableHloBackend:
    """A subclass gives `load`, which compiles a module's text, and may give `driver`."""

    target = "stablehlo"
    flushes_subnormals = True
    timeout = 120
    takes_dynamic_shapes = False
    compiler = "auto"

    def __init_subclass__(cls) -> None:
        """An inherited `driver` would not call a subclass's own `load`."""
        if "load" in vars(cls) and "driver" not in vars(cls):
            cls.driver = StableHloBackend.driver  # type: ignore[method-assign]

    def load(self, text: str) -> Module:
        raise NotImplementedError

    def text_of(self, graph: Graph) -> str:
        return to_stablehlo(graph, checks=graph.has_verdict, compiler=self.compiler)

    def driver(self) -> str:
        """Python that defines `load` as a function, and imports only the backend's own system."""
        return ""

    def script(self, pytorch: str, graph: Graph | None, runs: list[list[Tensor]]) -> str:
        if graph is None or not self.driver():
            return ""
        text = f"from cmath import inf, infj, nan, nanj\n\nimport ml_dtypes\nimport numpy as np\n{self.driver()}"
        for inputs in runs:
            shapes: dict[str, Any] = {one.name: x.shape for one, x in zip(graph.inputs, inputs, strict=True)}
            bound = graph if self.takes_dynamic_shapes else bind_sizes(graph, shapes=shapes)
            text += f"\nmodule = r'''\n{self.text_of(bound)}'''\n"
            text += f"print(load(module)([{', '.join(map(array_literal, inputs))}]))\n"
        return text

    def compile(self, graph: Graph) -> Callable[..., list[Any]]:
        modules: dict[str, Module] = {}
        is_static = all(isinstance(size, int) for one in graph.inputs for size in one.value.shape)
        whole = self.load(self.text_of(graph)) if is_static or self.takes_dynamic_shapes else None

        def module_for(inputs: tuple[Tensor, ...]) -> Module:
            shapes: dict[str, Any] = {one.name: x.shape for one, x in zip(graph.inputs, inputs, strict=True)}
            if str(shapes) not in modules:
                modules[str(shapes)] = self.load(self.text_of(bind_sizes(graph, shapes=shapes)))
            return modules[str(shapes)]

        def run(*inputs: Tensor) -> list[Any]:
            arrays = (whole or module_for(inputs))([as_array(x) for x in inputs])
            # The module gives the verdict after the mutations, and the graph before them.
            if graph.has_verdict:
                arrays.insert(len(graph.outputs) - 1, arrays.pop())
            declared = [*graph.outputs, *graph.mutations.values()]
            return [
                as_tensor(y) if isinstance(like, Tensor) else y.item() for like, y in zip(declared, arrays, strict=True)
            ]

        return run
