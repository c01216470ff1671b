"""The CUDA back end: launches and data movement around the scalar bodies of `fixedpoint` and `kernels`.

Its kernels use only what Numba's simulator can run: no warp shuffles and no inline PTX. The simulator follows
NumPy's rules for integers, so whatever a kernel reads is widened before any arithmetic.
"""
