"""Finding the weights of a linear model or a network, on all the rows or on each fold."""
