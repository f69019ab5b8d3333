"""The evidence, the weight decay that it chooses, and predictive distributions."""
