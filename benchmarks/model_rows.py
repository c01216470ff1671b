"""`Interpreter.run` beside the real runtimes, each given the input and asked for the output."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro import runtime as tflm

from benchmarks.harness import Row
from qarith import QParams, QTensor, tflite
from qarith._support.arguments import Array
from qarith.tflite.builder import GraphBuilder, scaled_bias
from tests.random_layers import codes, random_input, random_layer

RESOLVERS = {
    "litert_ref": OpResolverType.BUILTIN_REF,
    "litert_opt": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "litert_xnnpack": OpResolverType.AUTO,
}
LITERT = ("litert_xnnpack",)


def real_runtime(data: bytes, runtime: str, x: Array) -> Callable[[], Array]:
    if runtime == "tflm":
        micro = tflm.Interpreter.from_bytes(data, arena_size=1 << 25)
        return lambda: (micro.set_input(x, 0), micro.invoke(), micro.get_output(0))[-1]
    lite = Interpreter(model_content=data, experimental_op_resolver_type=RESOLVERS[runtime], num_threads=1)
    lite.allocate_tensors()
    source, sink = lite.get_input_details()[0]["index"], lite.get_output_details()[0]["index"]
    return lambda: (lite.set_tensor(source, x), lite.invoke(), lite.get_tensor(sink))[-1]


def row(work: str, model: tflite.Model, x: Array, goal: float, runtime: str, peers: Sequence[str] = LITERT) -> Row:
    data, ours = model.to_bytes(), tflite.Interpreter(model, runtime)
    tolerance = 1e-5 if x.dtype == np.float32 else 0

    def confirm() -> bool:
        return np.allclose(ours.run(x)[0], real_runtime(data, runtime, x)(), tolerance, tolerance)

    return Row(work, lambda: ours.run(x), {peer: real_runtime(data, peer, x) for peer in peers}, goal, confirm)


def lstm_row(dtype: str, inputs: int, cells: int, batch: int, steps: int, goal: float, norm: bool = False) -> Row:
    layer = random_layer(dtype, inputs, cells, layer_norm=norm)
    work = f"{dtype} LSTM{' with layer norm' * norm}, {inputs} inputs, {cells} cells, {steps} steps, batch {batch}"
    return row(work, tflite.Model.from_lstm(layer, batch, steps), random_input(layer, batch, steps), goal, LITERT[0])


def dense_row(batch: int, goal: float) -> Row:
    rng, builder = np.random.default_rng(0), GraphBuilder()
    x = builder.signal("x", (batch, 512), QParams(0.02, 3))
    weights = builder.constant("weights", QTensor(rng.integers(-127, 128, (2048, 512)), QParams(0.001)))
    bias = builder.constant("bias", scaled_bias(rng.integers(-9999, 9999, 2048, np.int32), 0.02 * 0.001))
    y = builder.signal("y", (batch, 2048), QParams(0.07, -5))
    builder.operator("FULLY_CONNECTED", [x, weights, bias], y, fused_activation_function=0)
    model, work = tflite.Model.of(builder.graph([x], [y])), f"int8 FULLY_CONNECTED, 512 to 2048, batch {batch}"
    return row(work, model, codes(rng, (batch, 512), np.int8), goal, LITERT[0])


def published_rows(folder: str | None) -> Iterator[Row]:
    goals = {"mnist_lstm_int8": 8, "dtln": 4, "mlperf_resnet8": 1, "micro_speech": 1}
    if folder is None:
        print(f"skipped {', '.join(goals)}: give their folder as --models", file=sys.stderr)
        return
    for name, goal in goals.items():
        path = Path(folder, f"{name}.tflite")
        if not path.exists():
            print(f"skipped {name}: there is no {path}", file=sys.stderr)
            continue
        model = tflite.load(path)
        x = codes(np.random.default_rng(0), model.tensors[model.inputs[0]].shape, np.int8)
        for runtime in ("tflm", "litert_xnnpack"):
            yield row(f"{name} as {runtime}", model, x, goal, runtime, (*RESOLVERS, "tflm"))


def rows(published_folder: str | None) -> Iterator[Row]:
    for norm in (False, True):
        yield lstm_row("int8", 256, 512, 1, 32, 10, norm)
        yield lstm_row("int8", 256, 512, 32, 32, 15, norm)
    yield lstm_row("int8", 64, 128, 1, 100, 10)
    yield from published_rows(published_folder)
    yield dense_row(1, 1.1)
    yield dense_row(32, 1.3)
    yield lstm_row("float32", 256, 512, 1, 32, 1)
    yield lstm_row("float32", 256, 512, 32, 32, 1)
