"""Jobs in processes that may crash, hang, or be left with a GPU that no longer works."""

import faulthandler
import multiprocessing
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple


class Result(NamedTuple):
    # One word, by which the results are counted.
    status: str
    text: str
    ends_process: bool = False


Jobs = dict[str, Callable[[], Result]]


@dataclass
class Worker:
    process: Any
    job: str = ""
    since: float = 0


def serve(load: Callable[[], Jobs], counter: Any, parent: Connection) -> None:
    """Each process loads the jobs itself, since a library's import may start the GPU, which no fork survives."""
    faulthandler.enable()
    jobs = list(load().items())
    while True:
        with counter.get_lock():
            number, counter.value = counter.value, counter.value + 1
        if number >= len(jobs):
            return
        name, job = jobs[number]
        parent.send(name)
        try:
            result = job()
        except Exception as error:
            result = Result("error", f"{type(error).__name__}: {error}"[:600])
        parent.send(result)
        if result.ends_process:
            parent.send(None)
            return


def run_jobs(load: Callable[[], Jobs], processes: int, timeout: float, deadline: float) -> Iterator[tuple[str, Result]]:
    """`timeout` is for one job, and `deadline` the `time.monotonic()` at which all end."""
    context = multiprocessing.get_context("fork")
    counter = context.Value("i", 0)
    workers: dict[Any, Worker] = {}

    def start() -> None:
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(load, counter, theirs))
        process.start()
        theirs.close()
        workers[ours] = Worker(process)

    def end(connection: Any) -> Worker:
        worker = workers.pop(connection)
        worker.process.kill()
        worker.process.join()
        return worker

    for _ in range(processes):
        start()
    while workers and time.monotonic() < deadline:
        ready: list[Any] = wait(list(workers), timeout=0.5)
        for connection in ready:
            worker = workers[connection]
            try:
                message = connection.recv()
            except EOFError:
                if end(connection).job:
                    yield worker.job, Result("crashed", f"the process ended with {worker.process.exitcode}")
                    start()
                continue
            if message is None:
                end(connection)
                start()
            elif isinstance(message, Result):
                yield worker.job, message
            worker.job, worker.since = message if isinstance(message, str) else "", time.monotonic()
        for connection, worker in list(workers.items()):
            if worker.job and time.monotonic() > worker.since + timeout:
                yield end(connection).job, Result("unfinished", f"it took more than {timeout:.0f} s")
                start()
    for connection in list(workers):
        if job := end(connection).job:
            yield job, Result("unfinished", "the time was up")
