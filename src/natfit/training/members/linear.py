"""The linear member: good on small tables, and for trends that go on past the data."""

import math
from dataclasses import replace

from natfit.predictor import Member
from natfit.training.fitting.crossfit import Candidate, CrossFit, CrossFitted
from natfit.training.fitting.linear import LinearFit
from natfit.training.progress import Progress
from natfit.training.splitting.folds import Splitter

# In standard errors. A blend cannot tell a closer fit from this one, nor from one whose loss is
# within 5e-5 a row of the least.
_TOL, _TOL_PER_ROOT_ROW = 0.3, 0.01


class Linear(Candidate, name="linear"):
    takes_offsets = True

    def cross_fit(self, crossfit: CrossFit, progress: Progress, seconds: float) -> CrossFitted:
        tol = max(_TOL, _TOL_PER_ROOT_ROW * math.sqrt(len(crossfit.dataset.used)))
        settings = replace(crossfit.settings, weight_decay="evidence", tol=tol, uncertainty=False)
        whole = LinearFit.of(crossfit.splitter, settings, progress)
        # λ is a few numbers, which can hardly flatter a fold, so the folds share them.
        fixed = replace(settings, family="linear", weight_decay=whole.weight_decay)
        # So are the likelihood's own parameters.
        likelihood = whole.splitter.dataset.likelihood
        dataset = crossfit.dataset.with_likelihood(likelihood.fixed())
        # Each starts afresh. Another fold's weights would leave a trace of this one's test rows.
        parts = (Splitter(dataset.only(fold.train)) for fold in crossfit.folds)
        members: list[Member] = [LinearFit.of(own, fixed, Progress()).member() for own in parts]
        outputs = crossfit.outputs(members)
        # Averaging convex fits to parts of the rows gains nothing over one fit to them all.
        return CrossFitted(members, [whole.member()], outputs, outputs, whole.log, likelihood)
