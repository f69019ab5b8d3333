"""CatBoost on its defaults, with text columns as its own categorical features."""

from typing import Any

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.datasets.split import Split


def catboost(split: Split, **settings: Any) -> Any:
    text = list(split.X_train.select_dtypes(exclude="number"))

    def name_the_gaps(frame: pd.DataFrame) -> pd.DataFrame:
        """CatBoost refuses a gap in a categorical feature."""
        return frame.astype(dict.fromkeys(text, str)).fillna(dict.fromkeys(text, "nan"))

    booster = CatBoostRegressor if split.is_regression else CatBoostClassifier
    return make_pipeline(
        FunctionTransformer(name_the_gaps),
        booster(cat_features=text, verbose=False, allow_writing_files=False, **settings),
    )
