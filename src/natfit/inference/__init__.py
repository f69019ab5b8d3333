"""What a linear model says of its columns' effects, whatever prior served its predictions."""
