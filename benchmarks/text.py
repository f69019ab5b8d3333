"""Tables with free text, beside tf-idf with logistic regression and CatBoost: test log loss.

The peers' losses are kept in the cache folder, since CatBoost takes minutes. With `--speed`, natfit
is timed against scikit-learn's pipeline on the tweets' text alone.
"""

from functools import partial
from typing import Any

import natfit
from benchmarks.datasets.cache import cached_json
from benchmarks.datasets.split import Split
from benchmarks.datasets.texts import TEXT_TABLES, text_split
from benchmarks.harness import duration, print_header, print_row
from benchmarks.peers.text import catboost_with_text, tfidf_logistic
from benchmarks.suite import NOT_MEASURED, SPEEDUP, suite_parser, timed_median

PEERS = {
    "words": partial(tfidf_logistic, characters=False),
    "characters": partial(tfidf_logistic, characters=True),
    "catboost": catboost_with_text,
}
TIMED_ROWS = (1000, 19_000)


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, TEXT_TABLES)
    parser.add_argument("--speed", action="store_true", help="times, and no losses")
    options = parser.parse_args(argv)
    if options.speed:
        _print_times()
        return
    print_header("Table", "Auto", "Linear", "tf-idf of words", "With characters", "CatBoost")
    for name in options.only:
        split, text = text_split(name)
        models = natfit.AutoClassifier(), natfit.LinearClassifier()
        cells = [f"{_loss(split, model):.4f}" for model in models]
        for peer, make in PEERS.items():
            measure = partial(_loss, split, make(split.X_train, text))
            loss = None if options.no_peer else cached_json(f"text/{name}-{peer}", measure)
            cells.append(NOT_MEASURED if loss is None else f"{loss:.4f}")
        print_row((name, *cells))


def _loss(split: Split, model: Any) -> float:
    return split.test_loss(split.fit(model))


def _print_times() -> None:
    """Both sides read words and characters, and choose their weight decay."""
    X, y, text = TEXT_TABLES["tweets"]()
    X, y = X[[text]].sample(frac=1, random_state=0), y.sample(frac=1, random_state=0)
    y = (y == y.mode()[0]).to_numpy()
    natfit.LinearClassifier().fit(X[:500], y[:500]).predict_proba(X[:1])
    print_header("Rows", "Call", "LinearClassifier", "scikit-learn", "Speed-up")
    for rows in TIMED_ROWS:
        models = natfit.LinearClassifier(), tfidf_logistic(X, text, characters=True)
        for call, arguments in (
            ("fit", (X[:rows], y[:rows])),
            ("predict_proba", (X[:rows],)),
            ("predict_proba", (X[:1],)),
        ):
            own, peer = (timed_median(partial(getattr(m, call), *arguments))[1] for m in models)
            size = f"{len(arguments[0]):,}"
            print_row((size, call, duration(own), duration(peer), SPEEDUP.format(peer / own)))
