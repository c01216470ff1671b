"""Reads, writes and runs .tflite models."""

from qarith.tflite.interpreter import Interpreter
from qarith.tflite.model import Model, load

__all__ = ["Interpreter", "Model", "load"]
