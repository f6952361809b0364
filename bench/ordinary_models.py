"""Times ordinary models, with random weights, by one of primref's routes beside the peers that a user would pick.

The route `primref` runs the export on the backend of the device, `xla` runs its StableHLO, and `onnx` its ONNX. The
peers are eager PyTorch, on a CPU also ONNX Runtime with `torch.onnx`'s file, and with --compile `torch.compile`. A
row's ratio is to the fastest of them. On XLA it is to hand-written JAX where that is slower still, since a module can
do no better. For `onnx` it is to `torch.onnx`'s file.
"""

import argparse
import contextlib
import logging
import random
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import primref.torch
import torch
import torchvision
import transformers

BY_HAND = "JAX by hand"
Calls = dict[str, Callable[[], Any]]


class Call(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, body: Callable[[Any, Any], Any]) -> None:
        super().__init__()
        self.model, self.body = model, body

    def forward(self, x: Any) -> Any:
        return self.body(self.model, x)


class Row(NamedTuple):
    dtype: Any
    make: Callable[[], tuple[Any, Any]]
    # Its function in by_hand.py, if it has one.
    in_jax: str = ""


def log_mel(filters: Any, sound: Any) -> Any:
    spectrum = torch.stft(sound, 400, 160, window=torch.hann_window(400, device=sound.device), return_complex=True)
    return filters(spectrum.abs().square().mT).abs().clamp(min=1e-3).log10()


def rows_for(on_gpu: bool, seed: int) -> dict[str, Row]:
    jitter = random.Random(seed)

    def about(small: int, large: int, step: int = 8) -> int:
        return round((large if on_gpu else small) * (jitter.uniform(0.75, 1.25) if seed else 1) / step) * step

    def vision(make: Callable[[], Any]) -> tuple[Any, Any]:
        return make(), torch.randn(32 if on_gpu else 1, 3, 224, about(224, 224, 32))

    def encoder(batch: int, length: int) -> tuple[Any, Any]:
        sizes = {} if on_gpu else {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        model = transformers.BertModel(transformers.BertConfig(**sizes))
        return Call(model, lambda model, ids: model(ids)[0]), torch.randint(30_000, (batch, length))

    def decoder(length: int) -> tuple[Any, Any]:
        width, heads = (2048, 32) if on_gpu else (768, 12)
        config = transformers.LlamaConfig(
            hidden_size=width,
            intermediate_size=width * 11 // 4,
            num_hidden_layers=4,
            num_attention_heads=heads,
            num_key_value_heads=4,
        )
        model = transformers.LlamaModel(config)
        return Call(model, lambda model, ids: model(ids, use_cache=False)[0]), torch.randint(30_000, (1, length))

    def spectrogram() -> tuple[Any, Any]:
        return Call(torch.nn.Linear(201, 80), log_mel), torch.randn(about(480_000, 4_800_000))

    def recurrent() -> tuple[Any, Any]:
        model = torch.nn.LSTM(128, 256, 2, batch_first=True)
        return Call(model, lambda model, x: model(x)[0]), torch.randn(64 if on_gpu else 4, about(40, 40), 128)

    usual = torch.bfloat16 if on_gpu else torch.float32
    return {
        "ResNet": Row(usual, lambda: vision(torchvision.models.resnet50 if on_gpu else torchvision.models.resnet18)),
        "MobileNet": Row(usual, lambda: vision(torchvision.models.mobilenet_v2)),
        "encoder, short": Row(torch.float32, lambda: encoder(1, about(32, 64)), "bert"),
        "encoder, long": Row(usual, lambda: encoder(16 if on_gpu else 1, about(256, 384)), "bert"),
        "decoder, prompt": Row(usual, lambda: decoder(about(128, 4096)), "llama"),
        "decoder, one token": Row(usual, lambda: decoder(1), "llama"),
        **({} if on_gpu else {"decoder, one token, bfloat16": Row(torch.bfloat16, lambda: decoder(1), "llama")}),
        "log-mel": Row(torch.float32, spectrogram, "log_mel"),
        "LSTM": Row(torch.float32, recurrent, "lstm"),
    }


def on_onnx_runtime(write: Callable[[Path], Any], x: Any) -> Callable[[], Any]:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "model.onnx"))
        runtime = onnxruntime.InferenceSession(Path(folder, "model.onnx"), settings)
    feed = {runtime.get_inputs()[0].name: x.numpy()}
    return lambda: runtime.run(None, feed)[0]


def on_xla(program: Any, x: Any, in_jax: str, pool: ThreadPoolExecutor) -> Calls:
    import by_hand
    import jax
    from on_xla import compiled, on_device

    platform = x.device.type
    graph, tensors = primref.torch.to_graph(program), {**program.state_dict, **program.constants}
    weights = {name: on_device(tensor, platform) for name, tensor in tensors.items()}
    given = on_device(x, platform)
    arguments = [given if one.role == "input" else weights[one.target] for one in graph.inputs]
    module = pool.submit(compiled, primref.to_stablehlo(graph), platform)
    calls = {"xla": lambda: module.result()(arguments)[0].block_until_ready()}
    if in_jax:
        own = {name.removeprefix("model."): weight for name, weight in weights.items()}
        function = pool.submit(jax.jit(getattr(by_hand, in_jax)).lower(own, given).compile)
        calls[BY_HAND] = lambda: function.result()(own, given).block_until_ready()
    return calls


def contenders(row: Row, options: argparse.Namespace, pool: ThreadPoolExecutor) -> Calls:
    torch.manual_seed(options.seed)
    with torch.device(options.device):
        model, x = row.make()
    model, x = model.eval().to(row.dtype), x.to(row.dtype) if x.is_floating_point() else x
    program = torch.export.export(model, (x,))
    if options.route == "xla":
        calls = on_xla(program, x, row.in_jax, pool)
    elif options.route == "onnx":
        calls = {"onnx": on_onnx_runtime(lambda path: primref.torch.to_onnx(program, path), x)}
    else:
        runner = primref.torch.Runner(program, options.device)
        calls = {"primref": lambda: runner(x)}
    calls["eager"] = lambda: model(x)
    if options.device == "cpu":
        with contextlib.suppress(Exception):  # It may not be installed, and it cannot take every model.
            calls["ONNX Runtime"] = on_onnx_runtime(lambda path: torch.onnx.export(program, (), path, verbose=False), x)
    if options.compile:
        optimized = torch.compile(model, mode="reduce-overhead" if options.device == "cuda" else None)
        calls["compiled"] = lambda: optimized(x)
    return calls


def seconds(call: Callable[[], Any], on_gpu: bool) -> float:
    """The median of a few calls in a row, once the last contender's threads have stopped spinning."""
    time.sleep(0 if on_gpu else 0.1)
    times = []
    for _ in range(6):
        start = time.perf_counter()
        call()
        if on_gpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def ratio_of(name: str, row: Row, calls: Calls, options: argparse.Namespace) -> float:
    on_gpu = options.device == "cuda"
    want = calls["eager"]().double()
    for who in calls.keys() & {options.route, BY_HAND}:
        error = ((torch.from_dlpack(calls[who]()).double() - want).norm() / want.norm()).item()
        if not error <= (5e-2 if row.dtype == torch.bfloat16 else 2e-3 if on_gpu else 1e-4):
            print(f"{name}: the result of {who} differs from PyTorch's by {error:.1e}", flush=True)
            return float("nan")
    turns = [[seconds(call, on_gpu) for call in calls.values()] for _ in range(3)]
    times = dict(zip(calls, map(statistics.median, zip(*turns, strict=True)), strict=True))
    fastest = min(each for who, each in times.items() if who not in (options.route, BY_HAND))
    if options.route == "onnx":
        fastest = times.get("ONNX Runtime", fastest)
    ratio: float = max(fastest, times.get(BY_HAND, 0)) / times[options.route]
    print(
        f"{name:30}{ratio:6.2f}x  " + ", ".join(f"{who} {each * 1e3:.2f} ms" for who, each in times.items()), flush=True
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--route", default="primref", choices=["primref", "xla", "onnx"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--seed", type=int, default=0, help="of the weights; one other than 0 also moves the sizes")
    parser.add_argument("--only", default="", help="the rows that have this in their names")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    parser.add_argument(
        "--goal", type=float, default=0.0, help="fail under this geometric mean, or if a row is under 0.7 of it"
    )
    options = parser.parse_args()
    rows = {name: row for name, row in rows_for(options.device == "cuda", options.seed).items() if options.only in name}
    if options.route == "onnx":  # NumPy, through which the runtime is fed, has no bfloat16.
        rows = {name: row for name, row in rows.items() if row.dtype != torch.bfloat16}
    if not rows:
        parser.error(f"no row has '{options.only}' in its name")
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_grad_enabled(False)
    # XLA compiles one model while the next is exported. Nothing is timed until all are done.
    with ThreadPoolExecutor() as pool:
        calls = {name: contenders(row, options, pool) for name, row in rows.items()}
    ratios = [ratio_of(name, row, calls[name], options) for name, row in rows.items()]
    mean = statistics.geometric_mean(ratios)
    print(f"{mean:.2f}x the peers by way of {options.route} (geometric mean), worst row {min(ratios):.2f}x")
    sys.exit(not (mean >= options.goal and min(ratios) >= 0.7 * options.goal))


if __name__ == "__main__":
    main()
