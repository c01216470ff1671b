"""A layer-norm LSTM that reads an 8 by 8 image of a digit a row at a time. Reset its state for each image.

scripts/make_example.py trains it on scikit-learn's digits: "Optical Recognition of Handwritten Digits" by E. Alpaydin
and C. Kaynak (1998), from the UCI Machine Learning Repository, under CC BY 4.0. The images here are from that set.
"""

from pathlib import Path

__all__ = ["FLOAT_MODEL", "INPUTS", "MODEL", "SAMPLES"]

_HERE = Path(__file__).parent

FLOAT_MODEL = _HERE / "digits_float.tflite"
# `input0`: training images [n, 8, 8], from 0 to 1.
SAMPLES = _HERE / "samples.npz"
# What `qarith quantize` makes of those two.
MODEL = _HERE / "digits_int8.tflite"
# `input0`: held-out images [n, 1, 8, 8] as MODEL's int8 codes, and their `labels`.
INPUTS = _HERE / "inputs.npz"
