"""The definitions of English nouns, as a text corpus.

WordNet 3.0, copyright 2006 by Princeton University, under the WordNet licence. Its lexicographers
wrote the definitions and arranged the hierarchy that gives the labels.
"""

from collections import Counter
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.datasets.cache import cached_array
from benchmarks.datasets.debian import installed_file

EMBEDDED_ROWS = 50_000
EMBEDDED_CLASSES = 100
ROWS_PER_SLICE = 2500
LARGEST_BRANCH = 2000
ENCODER = "distilbert/distilbert-base-uncased"


class Noun(NamedTuple):
    definition: str
    topic: int
    parent: str | None


def wordnet_tfidf() -> tuple[csr_matrix, np.ndarray]:
    """Sparse tf-idf of the words and word pairs in 82,115 definitions, with 26 topics."""
    nouns = _read_nouns().values()
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2)
    X = vectorizer.fit_transform(noun.definition for noun in nouns)
    return X, np.array([noun.topic for noun in nouns])


def wordnet_embeddings() -> tuple[np.ndarray, np.ndarray]:
    """768-wide float32 embeddings of 50,000 definitions, from 100 branches of the hierarchy.

    They are the mean token states after the first layer of DistilBERT (Sanh, Debut, Chaumond and
    Wolf; Apache 2.0), which a small CPU computes in minutes. An interrupted run resumes.
    """
    nouns = _read_nouns()
    branches = _branches(nouns)
    largest = Counter(branches.values()).most_common(EMBEDDED_CLASSES)
    labels = {branch: label for label, (branch, _) in enumerate(largest)}
    members = [key for key, branch in branches.items() if branch in labels]
    chosen = np.random.RandomState(0).choice(members, EMBEDDED_ROWS, replace=False)
    definitions = [nouns[key].definition for key in chosen]
    slices = [
        cached_array(
            f"wordnet-embeddings/{start}",
            partial(_embed, definitions[start : start + ROWS_PER_SLICE]),
        )
        for start in range(0, EMBEDDED_ROWS, ROWS_PER_SLICE)
    ]
    return np.concatenate(slices), np.array([labels[branches[key]] for key in chosen])


def _read_nouns() -> dict[str, Noun]:
    nouns = {}
    path = installed_file("/usr/share/wordnet/data.noun", "wordnet-base")
    for line in path.read_text().splitlines():
        if line.startswith(" "):  # The licence.
            continue
        record, _, gloss = line.partition(" | ")
        fields = record.split()
        parents = (fields[i + 1] for i, field in enumerate(fields) if field in ("@", "@i"))
        definition = gloss.partition('; "')[0].strip()  # Quoted examples follow it.
        nouns[fields[0]] = Noun(definition, int(fields[1]), next(parents, None))
    return nouns


def _branches(nouns: dict[str, Noun]) -> dict[str, str]:
    """Each noun's most general ancestor that has at most `LARGEST_BRANCH` nouns under it."""

    def lineage(key: str | None) -> list[str]:
        return [] if key is None else [*lineage(nouns[key].parent), key]

    lineages = {key: lineage(key) for key in nouns}
    sizes = Counter(ancestor for line in lineages.values() for ancestor in line)
    return {
        key: next((ancestor for ancestor in line if sizes[ancestor] <= LARGEST_BRANCH), key)
        for key, line in lineages.items()
    }


def _embed(texts: list[str]) -> np.ndarray:
    # Slow imports, needed only until the cache is full.
    import torch

    tokenizer, model = _encoder()
    tokens = tokenizer(texts).input_ids
    lengths = np.array([len(row) for row in tokens])
    embeddings = np.empty((len(texts), model.config.dim), np.float32)
    with torch.inference_mode():
        for length in np.unique(lengths):  # Batches of one length need no padding.
            rows = np.flatnonzero(lengths == length)
            states = model(torch.tensor([tokens[row] for row in rows])).last_hidden_state
            embeddings[rows] = states.mean(dim=1).numpy()
    return embeddings


@cache
def _encoder() -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    return AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER, n_layers=1)
