"""Rows to train on and rows to test on, and how a model is scored on them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


@dataclass(frozen=True)
class Split:
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray
    is_regression: bool = False

    def fit(self, model: Any) -> Any:
        return model.fit(self.X_train, self.y_train)

    def test_loss(self, model: Any) -> float:
        """A fitted model's RMSE or log loss."""
        if self.is_regression:
            return root_mean_squared_error(self.y_test, model.predict(self.X_test))
        return log_loss(self.y_test, model.predict_proba(self.X_test), labels=model.classes_)

    def encoded(self, dtype: type = np.float64) -> Self:
        """Frames turned to arrays, by an encoder that has seen the training rows alone."""
        encoder = numeric_encoder().fit(self.X_train)
        X_train, X_test = (
            np.ascontiguousarray(encoder.transform(frame), dtype)
            for frame in (self.X_train, self.X_test)
        )
        return replace(self, X_train=X_train, X_test=X_test)


def numeric_encoder() -> ColumnTransformer:
    """Standardises numbers, fills and flags their gaps, and makes text one-hot."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=text
    )
