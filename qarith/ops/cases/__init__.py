"""Seeded, directed arguments for each family of operators. The specs name them."""
