"""Hashing the n-grams of texts, which come end to end as code points.

Model files hold these hashes, so they may never change. They use only wrapping 64-bit arithmetic
and the fixed ranges below, and so are the same on every machine.
"""

import numpy as np

from natfit.kernels.jit import inlined, loop

MOST_PER_CHARACTER = 4  # A token, a pair of tokens, and two runs of characters.
RUN_BIT = np.uint64(1 << 63)  # Set in the hash of a run of characters, and clear for tokens.
_SHORTEST_RUN, _LONGEST_RUN = 3, 4
_SPACE = 0x20
# FNV-1a's offset and prime, and the multipliers of SplitMix64's finaliser.
_OFFSET, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_FIRST_MIX, _SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inlined
def _extended(state: np.uint64, value: np.uint64) -> np.uint64:
    return (state ^ np.uint64(value)) * _PRIME


@inlined
def _mixed(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * _FIRST_MIX
    state = (state ^ (state >> np.uint64(27))) * _SECOND_MIX
    return state ^ (state >> np.uint64(31))


@inlined
def _pair(first: np.uint64, second: np.uint64) -> np.uint64:
    return _mixed(_extended(first * _PRIME, second)) & ~RUN_BIT


@inlined
def _joins_word(code: int) -> bool:
    """Letters and digits do. A sign, an emoji or an ideograph is a token by itself."""
    if code < 0xC0:
        return 0x30 <= code <= 0x39 or 0x61 <= (code | 0x20) <= 0x7A
    return code < 0x2000 or 0xA000 <= code < 0xD800


@inlined
def _lowered(code: int) -> int:
    """For the plain Latin, Greek and Cyrillic alphabets. Unicode's own tables change."""
    latin = 0x41 <= code <= 0x5A or 0xC0 <= code <= 0xDE
    return code + 0x20 * (latin or 0x391 <= code <= 0x3A9 or 0x410 <= code <= 0x42F)


@loop
def hash_ngrams(codes: np.ndarray, edges: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Text i is `codes[edges[i]:edges[i + 1]]`, with a space at each end and between its words.

    Its hashes go to `out[starts[i]:starts[i + 1]]`. Tokens ignore letter case, and runs keep it. A
    run may begin or end with a space, but does not cross one. The text's two ends make pairs too,
    so even an empty text has an n-gram.
    """
    at = starts[0] = 0
    for text in range(len(edges) - 1):
        end = edges[text + 1]
        token = before = _OFFSET
        for place in range(edges[text], end):
            code = codes[place]
            if code != _SPACE:
                token = _extended(token, _lowered(code))
                if not (_joins_word(code) and _joins_word(codes[place + 1])):
                    word = _mixed(token)
                    out[at], out[at + 1] = word & ~RUN_BIT, _pair(before, word)
                    token, before, at = _OFFSET, word, at + 2
            run = _OFFSET
            for length in range(1, min(_LONGEST_RUN, end - place) + 1):
                code = codes[place + length - 1]
                run = _extended(run, code)
                if length >= _SHORTEST_RUN:
                    out[at] = _mixed(run) | RUN_BIT
                    at += 1
                if length > 1 and code == _SPACE:
                    break
        out[at] = _pair(before, _OFFSET)
        at = starts[text + 1] = at + 1


@loop
def look_up(
    hashes: np.ndarray,
    starts: np.ndarray,
    known: np.ndarray,
    index: np.ndarray,
    shift: np.uint32,
    sizes: np.ndarray,
    norm: float,
    last_text: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Each text's `known` n-grams, as a sparse row of length `norm`. It rewrites `starts`.

    `known` holds the upper halves of hashes, sorted, and those that `shift` down to k begin at
    `index[k]`. An n-gram counts once in a text, in proportion to its entry of `sizes`. `last_text`
    notes where each was last seen, and begins as −1.
    """
    at = first = 0
    for text in range(len(starts) - 1):
        row, end, squares = at, starts[text + 1], 0.0
        for value in hashes[first:end]:
            upper = np.uint32(value >> np.uint64(32))
            for column in range(index[upper >> shift], index[(upper >> shift) + 1]):
                if known[column] == upper and last_text[column] != text:
                    last_text[column], columns[at], values[at] = text, column, sizes[column]
                    squares += np.float64(sizes[column]) ** 2
                    at += 1
        scale = np.float32(norm / np.sqrt(squares))
        for entry in range(row, at):
            values[entry] *= scale
        starts[text + 1], first = at, end
