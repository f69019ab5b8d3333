"""Floors that keep a divisor, or the argument of a logarithm, away from zero.

None is tuned. Each need only be far below real values, and within the range of its precision.
"""

TINY = 1e-30  # For arrays that may be in single precision.
TINY_DOUBLE = 1e-300
LEAST_CURVATURE = 1e-12  # Larger, since its inverse is multiplied further and must stay finite.
