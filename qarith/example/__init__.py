"""A layer-norm LSTM that reads an 8 by 8 image of a digit a row at a time. Reset its state for each image.

scripts/make_example.py trains it on scikit-learn's digits: "Optical Recognition of Handwritten Digits" by E. Alpaydin
and C. Kaynak (1998), from the UCI Machine Learning Repository, under CC BY 4.0. The images here are from that set.
"""

from pathlib import Path

__all__ = ["FLOAT_MODEL", "INPUTS", "MODEL", "SAMPLES"]

_HERE = Path(__file__).parent

FLOAT_MODEL = _HERE / "digits_float.tflite"
"""The path of the float32 model."""
SAMPLES = _HERE / "samples.npz"
"""The path of an npz whose `input0` holds training images [n, 8, 8], from 0 to 1."""
MODEL = _HERE / "digits_int8.tflite"
"""The path of the int8 model that `qarith quantize` makes of FLOAT_MODEL and SAMPLES."""
INPUTS = _HERE / "inputs.npz"
"""The path of an npz with held-out images [n, 1, 8, 8] as MODEL's codes in `input0`, and their `labels`."""
