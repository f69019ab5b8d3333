"""A member from outside the package: one output where the first number is even, one where odd."""

from dataclasses import dataclass

import numpy as np

from natfit.predictor import Member
from natfit.schema import stored
from natfit.training.fitting.crossfit import Candidate


def parities(table):
    return table.numbers[:, 0].astype(int) % 2


@stored("parity_member", "by_parity")
@dataclass(frozen=True)
class ParityMember(Member):
    by_parity: np.ndarray

    def outputs(self, chunk):
        return self.by_parity[parities(chunk.table.take(chunk.rows))]


class Parity(Candidate, name="parity"):
    def fit(self, dataset, settings):
        odd = dataset.predict(dataset.used, parities) == 1
        sides = (dataset.truth(dataset.used[rows]) for rows in (~odd, odd))
        outputs = [dataset.stated.constant_outputs(*side, dataset.outputs) for side in sides]
        return ParityMember(np.array(outputs))
