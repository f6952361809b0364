"""The models that the benchmarks of the pass use: small copies of the zoo's architectures, exported on first use."""

from pathlib import Path

import transformers.integrations.moe  # noqa: F401  PyTorch loads a mixture of experts only once its op is registered.
from sweep.__main__ import ROOT, export_all


def zoo_sample(step: int) -> list[Path]:
    """Takes one architecture in `step`, so that nobody picks them."""
    folder = ROOT / "build" / "sweep" / "zoo-0"
    names = (ROOT / "tools" / "sweep" / "architectures.txt").read_text().split()[::step]
    export_all("zoo", 0, f"^({'|'.join(names)})$", folder)
    return [folder / name / "model.pt2" for name in names]


def name_of(model: Path) -> str:
    return model.parent.name if model.stem == "model" else model.stem
