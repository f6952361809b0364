"""A script that calls the kernel on a failing input, and fails for as long as the kernel does."""

import ast
import builtins
import hashlib
import keyword
import os
import re
import tempfile
import textwrap
from pathlib import Path

import torch

from .cases import AFTER, OVERLAPPED, REUSED, TWICE, Case
from .definitions import Definitions, Inexpressible
from .explanation import Cause
from .layouts import Placement
from .memory import MOST_DENSE
from .report import headline
from .trials import Trials

# A larger tensor goes into a file of its own.
MOST_LISTED = 64

# What a script defines or calls, which no tensor's variable may hide.
RESERVED_NAMES = {"sys", "primref", "torch", "kernel", "load", "placed", "gaps"}
RESERVED_NAMES |= {"results", "expected", "actual", "bound", "before", "wrong", *dir(builtins), *keyword.kwlist}
LOAD = """
def load(number):
    return torch.load(__file__.removesuffix(".py") + f".{number}.pt", weights_only=False)
"""
PLACED = '''
def placed(values, strides, offset, length, device):
    """The values at those strides, in a storage of that length. NaN lies between floats."""
    storage = torch.empty(length, dtype=values.dtype, device=device)
    storage[: 2**26] = torch.nan if values.is_floating_point() else 1
    tensor = storage.as_strided(values.shape, strides, offset).detach()
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    tensor[distinct] = values[distinct].to(device)
    return tensor
'''
GAPS = '''
def gaps(x):
    """The bytes of its storage, with zeros for its own elements."""
    storage = x.detach().as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0).clone()
    storage.as_strided(x.shape, x.stride(), x.storage_offset()).zero_()
    return storage.view(torch.uint8)
'''
FLAT = "[x for x in torch.utils._pytree.tree_leaves({}) if x is not None]"


class Script:
    def __init__(self, trials: Trials, cause: Cause) -> None:
        self.trials, self.cause, self.inputs, self.subject = trials, cause, trials.inputs, trials.subject
        self.definitions = Definitions()
        self.is_complete = True
        try:
            self.definitions.bind("kernel", self.subject.kernel)
        except Inexpressible:
            self.definitions, self.is_complete = Definitions(), False
            self.definitions.lines.append("# Define `kernel` here. In a notebook, define it there and use `%run -i`.")
        taken = {
            *self.definitions.bound,
            *(line.split()[1].partition(".")[0] for line in self.definitions.lines if line.startswith("import ")),
        }
        taken |= RESERVED_NAMES
        self.variables: list[str] = []
        for name in self.inputs.names:
            variable = re.sub(r"\W+", "_", name.removeprefix("the "), flags=re.ASCII).strip("_")
            if not variable.isidentifier():
                variable = f"tensor_{variable}"
            while variable in taken:
                variable += "_"
            taken.add(variable)
            self.variables.append(variable)

    def literal(self, values: torch.Tensor) -> str:
        if not 0 < values.numel() <= MOST_LISTED:
            return self.definitions.saved(values.clone())
        return f"torch.tensor({self.definitions.expression(values.tolist())}, dtype={values.dtype})"

    def tensor(self, case: Case, operand: int) -> str:
        values, at = case.values[operand], self.inputs.placement(case, operand)
        device = self.subject.devices[operand] if operand < self.inputs.argument_count else self.subject.device
        if at == Placement(values.stride()):
            moved = f".to('{device}')" if device.type != "cpu" else ""
            return self.literal(values) + moved + (".clone()" if self.cause.needs_guards else "")
        length = at.span(tuple(values.shape))
        # As in the run, there is room for an offset that overflows, and for a kernel that ignores the strides.
        offset = at.offset + (2**31 if length > MOST_DENSE else 0)
        length = max(length, values.numel()) + offset - at.offset
        return f"placed({self.literal(values)}, {at.strides}, {offset}, {length}, '{device}')"

    def assignments(self, case: Case, suffix: str = "") -> list[str]:
        return [f"{self.variables[operand]}{suffix} = {self.tensor(case, operand)}" for operand in case.values]

    def refills(self, case: Case) -> list[str]:
        lines = []
        for operand, values in case.values.items():
            strides = self.inputs.placement(case, operand).strides
            part = "[:1]" if 0 in strides else ""
            lines.append(f"{self.variables[operand]}.detach(){part}.copy_({self.literal(values)}{part})")
        return lines

    def forward(self, case: Case, suffix: str = "") -> list[str]:
        oracle = self.trials.oracle
        names = [variable + suffix for variable in self.variables[: self.inputs.argument_count]]
        lines = []
        for operand in oracle.leaves(case):
            if operand in oracle.written:
                lines.append(f"{names[operand]}_leaf = {names[operand]}.detach().clone().requires_grad_()")
                lines.append(f"{names[operand]} = {names[operand]}.detach().copy_({names[operand]}_leaf)")
            else:
                lines.append(f"{names[operand]}.requires_grad_()")
        variables = [ast.Name(name) for name in names]
        arguments = self.subject.arguments(variables)
        as_tuple = self.definitions.expression(arguments)
        if self.cause.finding.check == "fake kernel":
            return [*lines, f"torch.library.opcheck(kernel, {as_tuple})"]
        call = f"kernel({', '.join(map(self.definitions.expression, arguments))})"
        if self.subject.weights:
            weights = dict(zip(self.subject.weights.values(), variables[len(self.subject.places) :], strict=True))
            call = f"torch.func.functional_call(kernel, {self.definitions.expression(weights)}, {as_tuple})"
        return [*lines, f"results{suffix} = {FLAT.format(call)}"]

    def leaf(self, operand: int, suffix: str = "") -> str:
        return self.variables[operand] + suffix + "_leaf" * (operand in self.trials.oracle.written)

    def backward(self, case: Case, suffix: str = "") -> list[str]:
        oracle, seeded = self.trials.oracle, self.trials.oracle.seeded(case)
        if not oracle.leaves(case) or self.cause.finding.check in ("fake kernel", "shape", "dtype"):
            return []
        lines = [f"{self.leaf(operand, suffix)}.grad = None" for operand in oracle.leaves(case) if case.recipe.history]
        outputs = ", ".join(f"results{suffix}[{position}]" for position in seeded)
        upstream = ", ".join(self.variables[operand] + suffix for operand in seeded.values())
        return [*lines, f"torch.autograd.backward([{outputs}], [{upstream}], retain_graph=True)"]

    def calls(self) -> list[str]:
        case, history, other = self.cause.case, self.cause.case.recipe.history, self.cause.case.other
        lines = self.assignments(case)
        if other is not None and history == REUSED:
            lines += ["# An earlier call, with other values in the same memory.", *self.refills(other)]
            lines += [*self.forward(case), *self.backward(case), "# The call that goes wrong.", *self.refills(case)]
        elif other is not None and history == AFTER:
            lines += [*self.assignments(other, "_0"), *self.forward(other, "_0"), *self.backward(other, "_0")]
        if self.cause.finding.check == "inputs":
            lines.append(f"before = {self.variable_of(self.cause.finding.subject)}.detach().clone()")
        elif self.cause.finding.headline.startswith("it writes between"):
            lines.append(f"before = {self.gaps()}")
        lines += self.forward(case)
        if other is not None and history == OVERLAPPED:
            lines += [*self.assignments(other, "_2"), *self.forward(other, "_2")]
        return lines + self.backward(case) * (2 if history == TWICE else 1)

    def variable_of(self, name: str) -> str:
        return self.variables[self.inputs.names.index(name)]

    def gaps(self) -> str:
        return f"gaps({self.variable_of(self.cause.finding.subject)})"

    def assertion(self) -> list[str]:
        finding, oracle, case = self.cause.finding, self.trials.oracle, self.cause.case
        if finding.check == "inputs":
            return [f"torch.testing.assert_close({self.variable_of(finding.subject)}, before, rtol=0, atol=0)"]
        if finding.headline.startswith("it writes between"):
            return [f"assert {self.gaps()}.equal(before), {finding.headline!r}"]
        if finding.expected is None:
            count = len(oracle.result_names)
            return [f"assert len(results) == {count}, len(results)"] if finding.check == "shape" else []
        results = [f"torch.as_tensor(results[{position}])" for position in range(len(oracle.result_names))]
        leaves = [self.leaf(operand) for operand in oracle.leaves(case)]
        gradients = [f"(torch.zeros_like({x}) if {x}.grad is None else {x}.grad)" for x in leaves]
        lines = [f"actual = {oracle.named(case, results, self.variables, gradients)[finding.subject]}.detach().cpu()"]
        if finding.allowed is None:
            wanted = list(finding.expected.shape) if finding.check == "shape" else finding.expected.dtype
            got = "list(actual.shape)" if finding.check == "shape" else "actual.dtype"
            return [*lines, f"assert {got} == {wanted}, {got}"]
        is_open = ~finding.expected.isfinite() | finding.allowed.isinf()
        has_infinity = finding.nearly_infinite > 0 and bool(finding.expected.isinf().any())
        falls_short = f"wrong |= expected.isinf() & (actual.double() * expected.sign() < {finding.nearly_infinite!r})"
        return [
            *lines,
            "# What the reference gives in float64, and how far rounding may move each element.",
            f"expected = {self.literal(finding.expected)}",
            f"bound = {self.literal(finding.allowed.masked_fill(is_open, torch.inf).float())}",
            "wrong = ~((actual.to(expected.dtype) - expected).abs() <= bound) & bound.isfinite()",
            *[falls_short] * has_infinity,
            'assert not wrong.any(), f"{actual[wrong][:8].tolist()}, where {expected[wrong][:8].tolist()} is expected"',
        ]

    def text(self) -> str:
        calls = "\n".join(self.calls())
        if self.cause.needs_guards:
            calls = f"with primref.testing.guarded():\n{textwrap.indent(calls, '    ')}"
        body = "\n".join([calls, "", *self.assertion(), 'print("The kernel passes on this input.")'])
        head = ["import torch", *(["import primref.testing"] if self.cause.needs_guards else [])]
        if self.definitions.paths:
            head = ["import sys", "", f"sys.path[:0] = {self.definitions.paths!r}", "", *head]
        head += [LOAD] * bool(self.definitions.files) + [PLACED] * ("placed(" in body) + [GAPS] * ("gaps(" in body)
        comment = textwrap.fill(headline(self.inputs, self.cause), 118, initial_indent="# ", subsequent_indent="# ")
        return "\n".join([comment, *head, *self.definitions.lines, "", body, ""])


def write_whole(path: Path, data: bytes) -> None:
    """Two processes of one test run may write the same file at once."""
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as part:
        part.write(data)
    os.chmod(part.name, 0o644)
    os.replace(part.name, path)


def save_script(trials: Trials, cause: Cause, folder: Path) -> tuple[Path | None, str]:
    """The script, and the line of a report that says how to run it."""
    try:
        script = Script(trials, cause)
        text = script.text().encode()
    except Inexpressible:
        return None, "No script could be written, since an argument has no source and no pickle."
    files = script.definitions.files
    digest = hashlib.sha256(b"".join([text, *files.values()])).hexdigest()[:8]
    path = folder / f"{re.sub(r'[^A-Za-z0-9]+', '_', trials.subject.name)}-{digest}.py"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            write_whole(path.with_suffix(f".{name}.pt"), data)
        write_whole(path, text)
    except OSError as error:
        return None, f"No script could be written: {error}"
    return path, f"python {path}" + ("" if script.is_complete else "  # once it defines `kernel`")
