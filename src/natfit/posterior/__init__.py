"""A fit's Gaussian posterior, its evidence, and the weight decay that the evidence chooses."""
