"""The CPU benchmark's table and chart."""

import statistics
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from cpu_timing import print_cells
from matplotlib.figure import Figure

OURS, LOWERED, EAGER = "primref", "lowered", "eager PyTorch"
STYLES = {
    "NumPy": ("#999999", "v"),
    "JAX": ("#009e73", "s"),
    "torch.compile": ("#e69f00", "D"),
    OURS: ("#0050b0", "o"),
}


@dataclass
class Row:
    name: str
    seconds: dict[str, float]
    least_traffic: int

    def speedup_over(self, contender: str) -> float:
        return self.seconds[contender] / self.seconds[OURS]

    def fastest_peer(self) -> str:
        return min((name for name in self.seconds if name not in (OURS, LOWERED)), key=self.seconds.__getitem__)


def print_header(contenders: list[str]) -> None:
    titles = [*contenders, "× eager", "× best peer", "of copy rate"]
    print_cells("Milliseconds", titles)
    print_cells("-" * 32, ["-" * 12 + ":"] * len(titles))


def print_row(row: Row, contenders: list[str], bandwidth: float) -> None:
    times = [f"{row.seconds[name] * 1e3:.3f}" if name in row.seconds else "-" for name in contenders]
    ratios = [f"{row.speedup_over(name):.2f}" for name in (EAGER, row.fastest_peer())]
    print_cells(row.name, [*times, *ratios, f"{row.least_traffic / row.seconds[OURS] / bandwidth:.0%}"])


def print_summary(rows: list[Row], contenders: list[str], bandwidth: float, threads: int) -> None:
    print(f"\nThreads: {threads}. A large copy reads and writes {bandwidth / 1e9:.1f} GB/s.")
    for name in contenders[1:]:
        ratios = [row.speedup_over(name) for row in rows if name in row.seconds]
        if ratios:
            print(
                f"{name} takes {statistics.geometric_mean(ratios):.2f}× primref's time (geometric mean), "
                f"from {min(ratios):.2f}× to {max(ratios):.2f}×."
            )
    for row in rows:
        if (ratio := row.speedup_over(peer := row.fastest_peer())) < 1:
            print(f"{peer} is faster on '{row.name}', by {1 / ratio:.2f}×.")


def draw_chart(rows: list[Row], threads: int, path: Path) -> None:
    figure = Figure(figsize=(8.5, 1.3 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1, label=EAGER)
    for name, (color, marker) in STYLES.items():
        points = [(row.seconds[EAGER] / row.seconds[name], y) for y, row in enumerate(rows) if name in row.seconds]
        if points:
            axes.scatter(
                [x for x, _ in points], [y for _, y in points], color=color, marker=marker, label=name, zorder=3
            )
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}×" if ratio >= 1 else f"1/{1 / ratio:g}")
    axes.set_xlabel(f"Speed relative to eager PyTorch (threads: {threads}; further right is faster)")
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(color="#e5e5e5")
    figure.legend(loc="outside upper center", ncols=len(STYLES) + 1, frameon=False, reverse=True)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "primref"}):
        figure.savefig(path, metadata={"Date": None})
    print(f"The chart is in {path}.")
