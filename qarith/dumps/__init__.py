"""Tensors to and from the files that people hold: npy, npz, raw bytes, C arrays, hex, CSV and printed logs."""

from qarith.dumps._reading import read, read_all
from qarith.dumps._writing import write

__all__ = ["read", "read_all", "write"]
