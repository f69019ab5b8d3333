"""Users' text and the models' figures, as a terminal, a plot or a page may show them."""

import re

# Control characters act on a terminal and are illegal in SVG; direction marks reorder a line.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: object, width: int | None = None) -> str:
    shown = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return shown if width is None or len(shown) <= width else f"{shown[: width - 1]}…"


def figure(value: float | None) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
