"""The hashes against their definition, and which n-grams and columns are kept."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from natfit.cells.words import is_free_text
from natfit.tables import ngrams
from natfit.tables.ngrams import NGrams, tidied

OFFSET, PRIME, MASK = 0xCBF29CE484222325, 0x100000001B3, 2**64 - 1


def hashed(values, state=OFFSET):
    for value in values:
        state = (state ^ value) * PRIME & MASK
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> shift) * factor & MASK
    return state


def by_definition(text):
    tokens = [hashed(map(ord, own)) for own in re.findall(r"[a-z\déа-я]+|\S", text.lower())]
    pairs = zip([OFFSET, *tokens], [*tokens, OFFSET], strict=True)
    tokens += [hashed([second], first * PRIME & MASK) for first, second in pairs]
    spaced = [f" {word} " for word in text.split()]
    runs = [own[at : at + n] for own in spaced for n in (3, 4) for at in range(len(own) - n + 1)]
    plain = {own >> 32 & ~(1 << 31) for own in tokens}
    return plain | {hashed(map(ord, run)) >> 32 | 1 << 31 for run in runs}


@pytest.mark.parametrize("text", ["", "a", "No damage,  AT 10:45!", "Café Мир", "好吃 😀\ud800"])
def test_the_hashes_are_as_defined(text):
    """Model files hold them, so they may never change."""
    known = NGrams.common_in(Counter({tidied(text): ngrams.STOCK_PHRASE}))
    assert set(known.hashes.tolist()) == by_definition(text)


def test_rows_have_their_known_ngrams_however_they_are_cut(reviews, monkeypatch):
    texts = reviews(200)[0].review.tolist()
    counts = Counter(own for text in texts for own in by_definition(text))
    monkeypatch.setattr(ngrams, "_PIECE", 500)
    known = NGrams.common_in(Counter(map(tidied, texts)))
    assert set(known.hashes.tolist()) == {own for own, count in counts.items() if count >= 3}
    rows = known.features([tidied(text) for text in [*texts, "ЖЖЖ"]]).array()
    for text, row in zip(texts, rows, strict=False):
        assert set(known.hashes[row > 0].tolist()) == by_definition(text) & set(
            known.hashes.tolist()
        )
    assert_allclose(np.linalg.norm(rows, axis=1), [known.norm] * 200 + [0], rtol=1e-5)


def test_accents_and_spaces_have_one_spelling():
    assert tidied("cafe\u0301\n\u00a0au lait ") == tidied("café au\tlait")


@pytest.mark.parametrize(
    ("cell", "wanted"),
    [
        ("The soup was cold at table {}", True),
        ("BIRD HIT THE LEFT WING ON CLIMB OUT FROM RWY {}", True),
        ("please write to ann{}@example.org about the refund", True),
        ("这家餐厅的菜很好吃，服务也很周到，下次还会再来{}", True),
        ("Mrs. Anna Maria van der Berg {}", False),
        ("JUAN CARLOS GARCIA LOPEZ {}", False),
        ("{} north main street, springfield, il", False),
        ("ann.{}@example.org", False),
        ("https://example.org/a/long/path/to/page-{}", False),
        ("3f2a 9c1b 77de a0b1 c{}", False),
    ],
)
def test_sentences_are_told_from_identifiers(cell, wanted):
    assert is_free_text(pl.Series([cell.format(row) for row in range(50)]), 50) == wanted


def test_long_labels_that_repeat_are_no_free_text():
    answers = pl.Series([f"I would rather not say why, reason {row}" for row in range(40)])
    assert not is_free_text(answers, 200)
