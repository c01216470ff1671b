"""Test vectors for a kernel that Python cannot call: written to a folder, and checked against its results."""

from qarith.verify.vectors.checking import verify_vector_set
from qarith.verify.vectors.of_model import model_vectors
from qarith.verify.vectors.of_operator import operator_vectors

__all__ = ["model_vectors", "operator_vectors", "verify_vector_set"]
