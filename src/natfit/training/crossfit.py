"""Fitting one kind of member on every fold, for predictions on rows that it never saw."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from natfit.arrays import empty_on, to_numpy
from natfit.model.likelihoods import Likelihood
from natfit.predictor.member import Member
from natfit.training import lockstep
from natfit.training.dataset import Dataset
from natfit.training.design import Design, Recipe
from natfit.training.linear import fit_linear
from natfit.training.lockstep import Checkpoint, Trainee
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splits import Fold, Splitter, tested_truth
from natfit.training.targets import likelihood_for


@dataclass(frozen=True)
class Candidate:
    """A member for each fold, and last, one for all the rows.

    `outputs` are for the folds' test rows, end to end. `impartial` are the same, but from the
    checkpoints that the other folds would have chosen.
    """

    members: list[Member]
    outputs: np.ndarray
    impartial: np.ndarray
    loss: float
    notes: dict[str, Any]  # The "history", "stop" and "steps" of its training.

    def sharing(self, share: float, fold: int | None = None) -> list[Member]:
        """The members that split `share` between them."""
        members = self.members if fold is None else [self.members[fold]]
        if fold is None and not members[-1].network.hidden:
            members = members[-1:]  # Averaging convex fits to parts of the rows gains nothing.
        return [replace(member, share=share / len(members)) for member in members]


@dataclass(frozen=True)
class CrossFit:
    dataset: Dataset
    folds: list[Fold]
    settings: Settings
    rng: np.random.Generator
    deadline: float = math.inf

    @cached_property
    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        return tested_truth(self.dataset, self.folds)

    @cached_property
    def which_fold(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])

    def time_left(self) -> float:
        return self.deadline - time.perf_counter()

    def linear(self, splitter: Splitter, progress: Progress) -> Candidate:
        settings = replace(self.settings, weight_decay="evidence", tol=0.3, uncertainty=False)
        final = fit_linear(replace(splitter, dataset=self.dataset), settings, progress)
        # λ is one number, which can hardly flatter a fold, so the folds share it.
        fixed = replace(settings, weight_decay=final.members[0].facts["weight_decay"])
        members: list[Member] = []
        outputs = []
        for fold in self.folds:
            own = Splitter(self.dataset.only(fold.train))
            fit = fit_linear(own, fixed, Progress(), members[-1] if members else None)
            members += fit.members
            outputs.append(self.dataset.predict(fold.test, fit.outputs))
        pooled = np.concatenate(outputs)
        return Candidate([*members, *final.members], pooled, pooled, math.inf, final.notes)

    def networks(
        self,
        recipe: Recipe,
        progress: Progress,
        time_share: float = 1,
        likelihood: Likelihood | None = None,
    ) -> Candidate:
        """`time_share` is the part of a budget's remaining time that these may take."""
        dataset, template = self.dataset, empty_on(self.settings.device, np.float32)
        design = Design.of(dataset, recipe, likelihood or likelihood_for(dataset.target))
        rows = dataset.all_rows(design.features, template)
        trainees = lockstep.for_folds(design, rows, self.folds, self.rng)
        if recipe.all_rows:
            trainees.append(Trainee(design.learner(template, self.rng), rows.subset(dataset.used)))
        deadline = time.perf_counter() + time_share * self.time_left()
        result = lockstep.train(design, trainees, progress, stop_early=True, deadline=deadline)
        network = design.model.network
        members = [Member(design.features, network, to_numpy(point.weights)) for point in result.x]
        chosen, impartial = _outputs(result.x), _outputs(own.impartial for own in trainees)
        loss = min(record["validation"] for record in result.history)
        return Candidate(members, chosen, impartial, loss, lockstep.notes_on(result))


def _outputs(checkpoints: Iterable[Checkpoint | None]) -> np.ndarray:
    return np.concatenate([own.outputs for own in checkpoints if own and own.outputs is not None])
