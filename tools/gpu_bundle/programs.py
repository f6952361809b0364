"""Checks of whole programs under `Runner` and `torch.compile`. Each returns how much it checked, and of what."""

import collections
import contextlib
import copy
import logging
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import network_models
import primref.torch
import torch
from device import DEVICE, IS_GPU, IS_TINY, Tally, error_of, run_named
from network_models import Net
from sweep import architectures, judge
from torch import nn
from torch.utils._pytree import tree_leaves

# Enough for a plan to be recorded and then replayed.
CALLS = 2 if IS_TINY else 6
ZOO_SECONDS = 80


@contextlib.contextmanager
def on_busy_stream() -> Iterator[None]:
    """Work that strays from this new stream runs too early, and what follows waits for the stream alone."""
    module = torch.get_device_module(DEVICE)
    stream, before = module.Stream(), module.current_stream()
    stream.wait_stream(before)
    with module.stream(stream):
        if IS_GPU:
            torch.cuda._sleep(20_000_000)
        yield
    before.wait_stream(stream)


def require_close(actual: Any, expected: Any) -> None:
    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        judge.compare(got.detach(), want.detach(), scales=True)


def runner_of(net: Any, *inputs: Any, **options: Any) -> Any:
    return primref.torch.Runner(torch.export.export(net, inputs), **options)


def small_network(net: Any, x: Any, scale: Any) -> Any:
    return net.layers[1](net.layers[0](x).relu() * scale).softmax(1)


# Each takes a network, a tensor on the device, and a scalar on the CPU.
MIXED: list[Callable[..., Any]] = [
    small_network,
    lambda net, x, scale: x + torch.arange(32).to(x.device) * (scale + 1).sqrt(),
    lambda net, x, scale: (x[torch.tensor([3, 0, 3])] * torch.tensor(2.5), scale * 2),
    lambda net, x, scale: x.sum(0).cpu() + scale,
    lambda net, x, scale: torch.ones(5, device=x.device).cumsum(0),
]


def runners() -> Tally:
    for body in MIXED:
        net, x = Net(body, 32, 64, 8).to(DEVICE), torch.randn(100, 32, device=DEVICE)
        for run in (runner_of(net, x, torch.tensor(1.0), fallback=False), compiled(net)):
            for call in range(CALLS):
                with on_busy_stream(), torch.no_grad():
                    given = x * call, torch.tensor(call + 0.5)
                    actual = [result.clone() for result in tree_leaves(run(*given))]
                    require_close(actual, net(*given))
    counter, x = torch.zeros(()), torch.ones(3, device=DEVICE)
    with warnings.catch_warnings(action="ignore"):
        counting = runner_of(Net(lambda _, x, count: x * count.add_(1)), x, counter.clone())
    assert [counting(x, counter)[0].item() for _ in range(3)] == [1, 2, 3] and counter == 3
    return len(MIXED) + 1, "programs with tensors on the CPU too follow their streams, and give eager's results"


def weights() -> Tally:
    net = Net(lambda net, x: net.norm(net.layers[0](x)).tanh(), 32, 16, norm=nn.BatchNorm1d(16)).to(DEVICE)
    x, twin = torch.randn(100, 32, device=DEVICE), copy.deepcopy(net)
    program = torch.export.export(net, (x,))
    run, state = primref.torch.Runner(program, fallback=False), program.state_dict
    changes: list[Callable[[Any], object]] = [
        lambda weight: None,
        lambda weight: weight.add_(0.1),
        lambda weight: weight.data.neg_(),
        lambda weight: setattr(weight, "data", weight.data.flip(0)),
    ]
    with torch.no_grad():
        for change in changes:
            for weight in (state["layers.0.weight"], twin.layers[0].weight):
                change(weight)
            for _ in range(CALLS):
                require_close([run(x), state["norm.running_mean"]], [twin(x), twin.norm.running_mean])
    return len(changes), "changes of a weight are seen, and buffers are written at each call"


def refusals() -> Tally:
    def body(_: Any, total: Any, x: Any, source: Any, target: Any) -> Any:
        return total.index_add_(0, target, x[source].exp()).softmax(1).amax(0)

    x, good = torch.randn(50, 16, device=DEVICE), torch.arange(3000, device=DEVICE) % 50
    total, source, target = torch.ones_like(x), good.clone(), good.clone()
    run = runner_of(Net(body), total.clone(), x, source, target, fallback=False)
    for indices in (source, target):
        for _ in range(CALLS):
            require_close(run(total.fill_(1), x, source, target), body(None, torch.ones_like(x), x, good, good))
        indices[1234] = 50
        message = error_of(partial(run, total.fill_(1), x, source, target))
        assert "[1234] is 50, outside" in message and bool((total == 1).all()), message
        indices.copy_(good)
    return 2, "bad indices in a replayed program are named, and nothing is written"


def compiled(net: Any, **options: Any) -> Any:
    torch.compiler.reset()
    return torch.compile(net, backend=primref.torch.compile_backend(fallback=False), fullgraph=True, **options)


def gradients() -> Tally:
    def body(net: Any, ids: Any, scale: Any, rate: float) -> Any:
        return small_network(net, net.norm(net.table(ids)).mean(1), scale).log().sum(1) * rate

    net = Net(body, 32, 64, 8, table=nn.Embedding(40, 32), norm=nn.LayerNorm(32)).to(DEVICE)
    twin, steps = copy.deepcopy(net), 0
    for is_dynamic in [False] if IS_TINY else [False, True]:
        run = compiled(net, dynamic=is_dynamic)
        for call in range(CALLS):
            net.zero_grad()
            twin.zero_grad()
            with on_busy_stream():
                ids = torch.randint(40, (64 + call * is_dynamic, 5), device=DEVICE)
                given = ids, torch.tensor(call + 0.5), 0.25 + call * is_dynamic
                losses = run(*given), twin(*given)
            # The backward pass of each op runs on the stream of its forward pass, and so crosses to the other.
            with on_busy_stream():
                (losses[0].square().sum() + losses[1].square().sum()).backward()
                require_close(
                    *(
                        [loss, *(p.grad for p in one.parameters())]
                        for loss, one in zip(losses, (net, twin), strict=True)
                    )
                )
            steps += 1
    return steps, "steps across two streams give eager's gradients"


def networks() -> Tally:
    for make in network_models.NETWORKS.values():
        with torch.device(DEVICE):
            net, inputs = make(1, network_models.tiny)
        run = runner_of(net, *inputs, fallback=False)
        first = run(*inputs)
        require_close(first, net(*inputs))
        assert all(torch.equal(run(*inputs), first) for _ in range(CALLS))
    return len(network_models.NETWORKS), "small networks give eager's results, with the same bits each time"


def verdict_on(name: str, deadline: float) -> str:
    """The expected result is that of eager PyTorch on the CPU."""
    if time.time() > deadline:
        return "unreached"
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    library, _, architecture = name.partition("_")
    try:
        module, inputs = architectures.LIBRARIES[library](architecture)
        expected = module.eval()(*inputs)
        require_close(module(*inputs), expected)
        inputs = tuple(x.to(DEVICE) for x in inputs)
        program = torch.export.export(module.to(DEVICE), inputs)
    except Exception:
        return "unexported"
    try:
        run = primref.torch.Runner(program, fallback=False)
        for _ in range(CALLS):
            require_close([result.cpu() for result in run(*inputs)], expected)
    except Exception as error:
        print(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
        return "failed"
    return "matched"


def zoo() -> Tally:
    names = Path(architectures.__file__).with_name("architectures.txt").read_text().split()
    judged = partial(verdict_on, deadline=time.time() + ZOO_SECONDS)
    if IS_TINY:
        counts = collections.Counter([judged("nn_fold")])
    else:
        # Each stretch of the list has all the libraries, wherever the time ends.
        sample = [name for start in range(10) for name in names[start::10]]
        with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
            counts = collections.Counter(pool.map(judged, sample))
    assert not counts["failed"], counts
    return counts["matched"], f"architectures match; PyTorch did not make or export {counts['unexported']} more"


if __name__ == "__main__":
    run_named(runners, weights, refusals, gradients, networks, zoo)
