# Each twin has the signature of its namesake.
from qarith.fixedpoint import *  # noqa: F403
