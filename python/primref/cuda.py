"""Settings of the CUDA backend, which runs every op whose tensors are on a GPU. `device` is a GPU's number."""

from . import _core


def configure(
    *,
    atomics: bool | None = None,
    defer_errors: bool | None = None,
    host_fallback: bool | None = None,
    device: int = 0,
) -> None:
    """Changes the settings that are given, for all threads. All start as False.

    `atomics` adds float32 duplicates in any order, so results no longer repeat. `defer_errors` leaves bad indices to
    `report_errors`. `host_fallback` runs the prims that have no kernel on the host.
    """
    _core.cuda_configure(device, atomics, defer_errors, host_fallback)


def report_errors(device: int = 0) -> None:
    """Waits for the deferred checks, forgets them all, and raises the error of the first that failed."""
    _core.cuda_report_errors(device)


def release_memory(device: int = 0) -> None:
    """Gives the driver the memory that primref keeps for reuse."""
    _core.cuda_release_memory(device)


def set_stream(stream: int, device: int = 0) -> None:
    """Queues this thread's work on a `cudaStream_t`. PyTorch's tensors bring their current stream by themselves."""
    _core.cuda_set_stream(device, stream)
