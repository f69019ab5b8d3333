"""The loss, gradient and curvature of a model on data."""
