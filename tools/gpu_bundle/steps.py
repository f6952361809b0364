"""What the runner runs."""

import dataclasses
import enum
import sys
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
UNPACKED = BUNDLE / "unpacked"


class Phase(enum.IntEnum):
    """The steps of a phase run side by side, but each timing has the device alone. Processes take turns on a GPU, so
    the checks that wait for many short kernels are kept apart from those with long ones."""

    SHORT_KERNELS = enum.auto()
    LONG_KERNELS = enum.auto()
    TIMINGS = enum.auto()


@dataclasses.dataclass
class Step:
    command: list[str]
    # Patterns for the lines that show that the step did its work. It fails without one of them, whatever its status.
    results: list[str]
    phase: Phase = Phase.SHORT_KERNELS
    seconds: int = 130
    environment: dict[str, str] = dataclasses.field(default_factory=dict)

    def under(self, tool: str) -> "Step":
        # NVIDIA's libraries try calls that may fail, and PyTorch's kernels are not on trial.
        options = ["--error-exitcode", "1", "--report-api-errors", "no", "--kernel-name", "kernel_substring=primref"]
        # initcheck has to see every kernel that writes.
        command = ["compute-sanitizer", "--tool", tool, *(options[:4] if tool == "initcheck" else options)]
        return Step([*command, *self.command], self.results, Phase.LONG_KERNELS)


def steps_for(device: str, is_tiny: bool) -> dict[str, Step]:
    def conform(*options: str, jobs: int = 1, skipped: str = r"\d+") -> Step:
        command = ["primref", "conform", "--backend", device, "--failures", str(BUNDLE / "failures"), "--shrink", "5"]
        command += [*options, *(["--shard", "1/20"] if is_tiny else ["--jobs", str(jobs)])]
        return Step(command, [rf"[1-9]\d* passed, 0 failed, {skipped} skipped.*"])

    def generated(kind: str, count: int, jobs: int = 1, seconds: int = 80) -> Step:
        return conform(kind, str(count // 100 if is_tiny else count), "--seconds", str(seconds), jobs=jobs)

    def script(file: str, *names: str, phase: Phase = Phase.SHORT_KERNELS) -> Step:
        command = [sys.executable, str(BUNDLE / file), "--device", device, *["--tiny"] * is_tiny, *names]
        return Step(command, [rf"{name}: [1-9]\d* .*" for name in names], phase)

    def bench(file: str, *options: str, result: str = r".*\(geometric mean\).*") -> Step:
        return Step([sys.executable, str(UNPACKED / "bench" / file), *options], [result], Phase.TIMINGS)

    cases = str(UNPACKED / "cases")
    behaviours = ["repeats", "extremes", "bad_indices", "streams", "huge_tensors"]
    networks = ["--device", device, *["--tiny"] * is_tiny]
    steps = {
        "goldens": conform(cases, jobs=2, skipped="0"),
        "lowered": conform(cases, "--target", "prims", jobs=6, skipped="0"),
        "calls": generated("--generate", 50_000, jobs=2),
        "programs": generated("--programs", 2000, jobs=3),
        "pytorch": script("programs.py", "runners", "weights", "refusals", "gradients", "networks"),
        "zoo": script("programs.py", "zoo"),
        "large": script("checks.py", "against_cpu", phase=Phase.LONG_KERNELS),
        "behaviour": script("checks.py", *behaviours, phase=Phase.LONG_KERNELS),
        "first-result": bench("networks.py", *networks, "--first", result=r"The first results took .*"),
        "workloads": script("timings.py", "workloads", phase=Phase.TIMINGS),
        "networks": bench("networks.py", *networks, *["--compile"] * (not is_tiny)),
    }
    modes = {"modes": script("timings.py", "modes", "bandwidth", phase=Phase.TIMINGS)}
    if device != "cuda":
        return steps | modes
    testing = [sys.executable, "-m", "kernel_libraries", "mutants", "--processes", "5", "--deadline", "60"]
    testing += ["--seconds", "4", "--skip", "huge strides"]
    attention = ["--op", "scaled_dot_product_attention", "--generate", "300", "--seconds", "20"]
    only_on_gpu = {
        "machine": Step(["primref_machine_tests"], ["All tests passed.*"], environment={"PRIMREF_TEST_GPU": "1"}),
        "memcheck-goldens": conform(cases, "--seconds", "50").under("memcheck"),
        "memcheck-programs": generated("--programs", 2000, jobs=2, seconds=40).under("memcheck"),
        "racecheck-programs": generated("--programs", 2000, jobs=2, seconds=40).under("racecheck"),
        "racecheck-attention": conform(*attention).under("racecheck"),
        "memcheck-networks": script("programs.py", "networks").under("memcheck"),
        "racecheck-networks": script("programs.py", "networks").under("racecheck"),
        "memcheck-large": script("checks.py", "against_cpu", "bad_indices").under("memcheck"),
        "initcheck-large": script("checks.py", "against_cpu").under("initcheck"),
        "kernel-testing": Step(testing, [r"mutants: .*[1-9]\d* found.*"], Phase.LONG_KERNELS),
        "models": bench("ordinary_models.py", "--device", device),
        "libraries": bench("cuda_libraries.py", result=r"[1-9]\d* calls, 0 wrong"),
        "prims": bench("cuda_prims.py", result=r"[1-9]\d* calls, 0 wrong"),
        "xla": bench("decoder_on_xla.py"),
    }
    return steps | only_on_gpu | modes
