"""The maths of every kernel, each written once for all backends and layouts."""
