"""Runs models on the real runtimes. They abort on bad input, so each job gets a forked process of its own.

Jobs arrive pickled on standard input, and answers leave on standard output. This program does not import qarith.
"""

import os
import pickle
import platform
import signal
import sys
import tempfile

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from litert_script import resize_and_sign

if platform.machine() != "aarch64":  # It has no wheel there.
    from tflite_micro import runtime as micro

RESOLVERS = {
    "litert_ref": OpResolverType.BUILTIN_REF,
    "litert_opt": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "litert_xnnpack": OpResolverType.AUTO,
}
SECONDS_A_JOB = 60


def litert(runtime, model):
    resolver = RESOLVERS[runtime.partition("_arm64")[0]]
    return Interpreter(model_content=model, experimental_op_resolver_type=resolver, num_threads=1)


def run_litert(runtime, model, invocations, _):
    interpreter = litert(runtime, model)
    interpreter.allocate_tensors()
    for inputs in invocations:
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        # get_tensor fails on an empty tensor whose shape was worked out as the model ran.
        yield [
            np.empty(details["shape"], details["dtype"])
            if 0 in details["shape"]
            else interpreter.get_tensor(details["index"])
            for details in interpreter.get_output_details()
        ]


def run_micro(_, model, invocations, output_count):
    interpreter = micro.Interpreter.from_bytes(model, arena_size=1 << 22)
    for inputs in invocations:
        for position, value in enumerate(inputs):
            interpreter.set_input(value, position)
        interpreter.invoke()
        yield [interpreter.get_output(position).copy() for position in range(output_count)]


def run(runtime, *job):
    return list((run_micro if runtime == "tflm" else run_litert)(runtime, *job))


def call(runtime, model, calls):
    interpreter = litert(runtime, model)
    return [getattr(interpreter, name)(*arguments) for name, *arguments in calls]


def script(runtime, model, *arguments):
    return resize_and_sign(litert(runtime, model), *arguments)


def answer(function, arguments):
    """("ran", result), ("refused", message) or ("crashed", message)."""
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            signal.alarm(SECONDS_A_JOB)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            try:
                outcome = "ran", function(*arguments)
            except Exception as error:
                outcome = "refused", str(error)
            pickle.dump(outcome, result)
            result.flush()
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        result.seek(0)
        log.seek(0)
        kind, value = pickle.load(result) if status == 0 else ("crashed", f"wait status {status}")
        return kind, value if kind == "ran" else f"{value} {log.read().decode(errors='replace')}"


def serve():
    while sys.stdin.buffer.peek(1):
        name, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(answer({"run": run, "call": call, "script": script}[name], arguments), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
