"""Turns a formula into one fused, vectorised loop nest, which Numba compiles and caches.

`tracer` records the formula as a `graph`, `program` cuts the graph into passes over a row, and
`plan` chooses how to walk the caller's arrays. `walks` writes that walk's loops, using
`instructions` for the arithmetic and `memory` for the traffic. `entry` hands them to Numba.
"""
