import json
from pathlib import Path

import polars as pl
import pytest

REFERENCES = Path(__file__).parent / "references"


@pytest.fixture(scope="session")
def reference():
    """R's results for a case, and its table. references/make.R wrote them."""
    results = json.loads((REFERENCES / "r.json").read_text())
    return lambda name: (
        results[name],
        pl.read_csv(REFERENCES / f"{results[name]['table']}.csv.gz"),
    )
