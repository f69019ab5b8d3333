"""What natfit's commands do with a linear model, as a pandas and scikit-learn script.

`fit` reads, scores a hold-out, refits on all rows and saves. Its penalty is fixed, not chosen.

    python command_line_peer.py fit DATA TARGET MODEL SOLVER
    python command_line_peer.py predict MODEL DATA OUT
    python command_line_peer.py evaluate MODEL DATA TARGET
"""

import sys

import joblib
import numpy as np
import pandas as pd
import pyarrow.csv
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def fit(data: str, target: str, out: str, solver: str) -> None:
    frame = pd.read_csv(data, engine="pyarrow")
    labels = frame.pop(target).astype("category").cat.codes.to_numpy()
    numbers = frame.select_dtypes("number").columns
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), frame.columns.difference(numbers)),
        sparse_threshold=1,
    )
    X = encoder.fit_transform(frame)
    X_train, X_test, y_train, y_test = train_test_split(X, labels, test_size=0.1, random_state=0)
    model = LogisticRegression(solver=solver, max_iter=1000, warm_start=True).fit(X_train, y_train)
    print_scores(y_test, model.predict_proba(X_test)[:, 1])
    joblib.dump((encoder, model.fit(X, labels)), out)


def predict(saved: str, data: str, out: str) -> None:
    encoder, model = joblib.load(saved)
    chances = model.predict_proba(encoder.transform(pd.read_csv(data, engine="pyarrow")))
    table = {"prediction": chances.argmax(axis=1), "p_0": chances[:, 0], "p_1": chances[:, 1]}
    pyarrow.csv.write_csv(pyarrow.table(table), out)  # Much faster than pandas' own writer.


def evaluate(saved: str, data: str, target: str) -> None:
    encoder, model = joblib.load(saved)
    frame = pd.read_csv(data, engine="pyarrow")
    labels = frame.pop(target).astype("category").cat.codes.to_numpy()
    print_scores(labels, model.predict_proba(encoder.transform(frame))[:, 1])


def print_scores(labels: np.ndarray, chance: np.ndarray) -> None:
    print(log_loss(labels, chance), accuracy_score(labels, chance > 0.5))
    print(roc_auc_score(labels, chance))


if __name__ == "__main__":
    {"fit": fit, "predict": predict, "evaluate": evaluate}[sys.argv[1]](*sys.argv[2:])
