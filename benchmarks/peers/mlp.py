"""scikit-learn's multilayer perceptron, with early stopping."""

from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler


def mlp(hidden: tuple[int, ...], is_regression: bool, epochs: int = 1000) -> Any:
    network = MLPRegressor if is_regression else MLPClassifier
    model = network(hidden_layer_sizes=hidden, early_stopping=True, max_iter=epochs, random_state=0)
    if is_regression:  # It barely trains on a target in the thousands.
        return TransformedTargetRegressor(model, transformer=StandardScaler())
    return model
