"""A random model in the making."""

from dataclasses import replace

import numpy as np

from qarith import QParams, QTensor, tflite
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.contents import Tensor
from tests.random_layers import codes


class Sketch(GraphBuilder):
    """With probability `oddness` at each chance, the model gets a feature that converters do not write."""

    def __init__(self, rng, oddness=0.0):
        super().__init__()
        self.rng, self.oddness, self.oddities, self.inputs, self.given = rng, oddness, [], [], {}
        # Powers of two put many results exactly on a tie.
        self.ties = self.chance(0.4)

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def odd(self, name):
        taken = self.chance(self.oddness / (1 + 4 * len(self.oddities)))
        self.oddities += [name] * taken
        return taken

    def scale(self, about, octaves=1.5):
        exponent = np.log2(about) + self.rng.uniform(-octaves, octaves)
        return 2.0 ** (round(exponent) if self.ties else exponent)

    def zero_point(self, dtype):
        if np.dtype(dtype).itemsize > 1:
            return self.between(-300, 300) if self.odd("wide zero point") else 0
        return self.pick(-128, 0, 127, *(self.between(-100, 100) for _ in range(5))) + 128 * (dtype == "uint8")

    def qparams(self, dtype, about=None):
        if np.dtype(dtype).name not in ("int8", "uint8", "int16", "int32"):
            return None
        usual = 1 / 32 if np.dtype(dtype).itemsize == 1 else 2**-12
        return QParams(self.scale(about or usual), self.zero_point(dtype), dtype)

    def output_qparams(self, dtype, about):
        return self.qparams(dtype, about * 2.0 ** self.between(-24, 24) if self.odd("extreme scale") else about)

    def shape(self, lowest_rank=1, highest_rank=4):
        rank = self.between(0, 7) if self.odd("any rank") else self.between(lowest_rank, highest_rank)
        sizes = [self.pick(1, 2, 3, 4 if rank < 5 else 1) for _ in range(rank)]
        return (*sizes[:-1], self.pick(1, 7, 8, 16, 17, self.between(1, 70))) if rank else ()

    def tensor(self, shape, dtype, qparams):
        return self.add(Tensor(f"t{len(self.tensors)}", shape, dtype, qparams))

    def input(self, shape, dtype, qparams=None):
        self.inputs.append(self.tensor(shape, dtype, qparams or self.qparams(dtype)))
        return self.inputs[-1]

    def operand(self, shape, dtype, qparams=None):
        """A further input of the model, or a constant."""
        if self.chance(0.6):
            return self.input(shape, dtype, qparams)
        qparams = qparams or self.qparams(dtype)
        values = self.values(Tensor("", shape, dtype, qparams))
        return self.constant("operand", QTensor(values, qparams) if qparams else values)

    def index_tensor(self, values):
        array = np.array(values, np.int64 if self.odd("int64 indices") else np.int32)
        index = self.constant("indices", array)
        if self.odd("fed indices"):
            self.feed(index)
        return index

    def feed(self, index):
        """Turn a constant into an input of the model that always has its value."""
        self.inputs.append(index)
        self.given[index] = np.array(self.tensors[index].data)
        self.tensors[index] = replace(self.tensors[index], data=None)

    def values(self, tensor):
        if tensor.dtype.kind in "fb":
            return np.asarray(np.rint(self.rng.normal(0, 128, tensor.shape)) / self.pick(128, 97), tensor.dtype)
        if self.chance(0.5):
            return codes(self.rng, tensor.shape, tensor.dtype)
        info, centre = np.iinfo(tensor.dtype), tensor.qparams.zero_point if tensor.qparams else 0
        near = self.rng.normal(centre, self.pick(3, 30, 30 * min(info.max, 2**15) // 127), tensor.shape)
        return np.asarray(np.clip(np.rint(near), info.min, info.max), tensor.dtype)

    def finish(self, *outputs):
        """The model, and the inputs of three invocations."""
        if self.odd("any quantized dimension"):
            index = self.between(0, len(self.tensors) - 1)
            if (qparams := self.tensors[index].qparams) and (
                qparams.axis is None or len(self.tensors[index].shape) == 1
            ):
                self.tensors[index] = replace(self.tensors[index], declared_axis=self.between(1, 3))
        invocations = [
            [self.given[index] if index in self.given else self.values(self.tensors[index]) for index in self.inputs]
            for _ in range(3)
        ]
        return tflite.Model.of(self.graph(self.inputs, outputs)), invocations
