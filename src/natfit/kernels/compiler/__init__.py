"""Turns a formula into one fused, vectorised loop nest, which Numba compiles and caches.

`tracer` records the formula as a `graph`, and `program` cuts the graph into passes over a row.
A `plan`, which `dispatch` finds again, has `geometry` choose how to walk the arrays.
`tiles` and `walks` write the loops, with `instructions` for arithmetic and `memory` for traffic.
`entry` hands them to Numba. `launch` cuts the work into `job`s for the `team` of threads, and
will `split` rows that are long.
"""
