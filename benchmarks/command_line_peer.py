"""What `natfit fit --model linear` does, as a pandas and scikit-learn script.

It reads, scores a hold-out, refits on all rows and saves. Its penalty is fixed, not chosen.
Usage: python command_line_peer.py DATA TARGET MODEL SOLVER
"""

import sys

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def main(data: str, target: str, out: str, solver: str) -> None:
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
    chance = model.predict_proba(X_test)[:, 1]
    print(log_loss(y_test, chance), accuracy_score(y_test, chance > 0.5))
    print(roc_auc_score(y_test, chance))
    joblib.dump((encoder, model.fit(X, labels)), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
