"""Turns a formula into one fused, vectorised loop nest, which Numba compiles and caches.

docs/kernels.md follows one formula through these modules, in order.
"""
