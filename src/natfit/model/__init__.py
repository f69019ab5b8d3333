"""Layers, likelihoods and the prior: the maths of one batch of rows."""
