"""What was measured, one module for each family of operators: its record classes, its `ROWS` and its `LIMITS`.

`qarith.runtimes.rows` describes the notation.
"""
