"""Runs `primref.testing` on libraries of Triton kernels, and confirms the scoreboard's findings."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FINDINGS = ROOT / "examples/findings"
# The findings' scripts and these runs set Triton up in the same way.
sys.path.append(str(FINDINGS))
