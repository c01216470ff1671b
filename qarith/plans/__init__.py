"""Scales and a runtime in, integer constants out. A plan names functions, and holds no tables or packed weights.

Whatever a plan accepts is safe for a kernel, so the checks that depend on shapes and scales are here.
"""
