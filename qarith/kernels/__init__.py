"""The `cpu` back end: integer Numba kernels. They check nothing, so only a plan's own inputs may reach them."""
