"""The usual ways to learn from a table that has a column of free text."""

from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def tfidf(characters: bool) -> Any:
    """Words and their pairs and, if asked, runs of three to five `characters`."""
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True)
    return make_union(words, runs) if characters else words


def tfidf_logistic(X: pd.DataFrame, text: str, characters: bool) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (tfidf(characters), text),
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), _levels(X, text)),
    )
    classifier = LogisticRegressionCV(
        Cs=np.logspace(-1, 2, 7),
        scoring="neg_log_loss",
        solver="newton-cg",
        l1_ratios=(0,),
        use_legacy_attributes=False,
    )
    return make_pipeline(_without_gaps(X), encoder, classifier)


def catboost_with_text(X: pd.DataFrame, text: str) -> Any:
    booster = CatBoostClassifier(
        cat_features=_levels(X, text),
        text_features=[text],
        verbose=False,
        allow_writing_files=False,
    )
    return make_pipeline(_without_gaps(X), booster)


def _levels(X: pd.DataFrame, text: str) -> list[str]:
    return [name for name in X.select_dtypes(exclude="number") if name != text]


def _without_gaps(X: pd.DataFrame) -> Any:
    """Both peers refuse a gap in text."""
    blanks = dict.fromkeys(X.select_dtypes(exclude="number"), "")
    return FunctionTransformer(lambda frame: frame.fillna(blanks))
