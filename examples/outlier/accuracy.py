"""Prints the accuracy of each model that is named, in the real LiteRT, on images that nothing was tuned on."""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

TEST = np.load(Path(__file__).with_name("test.npz"))


def accuracy(path):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (source,), (sink,) = interpreter.get_input_details(), interpreter.get_output_details()
    images, (scale, zero_point), classes = TEST["input0"], source["quantization"], []
    if scale:
        images = np.clip(np.rint(images / scale) + zero_point, -128, 127).astype(np.int8)
    for image in images:
        interpreter.set_tensor(source["index"], image[None])
        interpreter.invoke()
        classes.append(interpreter.get_tensor(sink["index"]).argmax())
    return 100 * np.mean(classes == TEST["labels"])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(f"{Path(path).name}: {accuracy(path):.1f}%")
