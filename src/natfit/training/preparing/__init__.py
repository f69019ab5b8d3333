"""From the user's X, y and weights to a dataset of encoded rows."""
