"""Whole models: verify one, compare the runtimes on it, and inspect it for hazards."""
