"""Frames and matrices to features: an `Encoding` gives a `Table`, and a `FeatureMap` the inputs."""
