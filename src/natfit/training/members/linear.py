"""The linear member: good on small tables, and for trends that go on past the data."""

from dataclasses import replace

from natfit.training.fitting.crossfit import Candidate, CrossFit, CrossFitted
from natfit.training.fitting.linear import LinearFit
from natfit.training.progress import Progress
from natfit.training.splitting.folds import Splitter

_TOL = 0.3  # In standard errors. A blend cannot tell a closer fit from this one.


class Linear(Candidate, name="linear"):
    takes_offsets = True

    def cross_fit(self, crossfit: CrossFit, progress: Progress, seconds: float) -> CrossFitted:
        settings = replace(crossfit.settings, weight_decay="evidence", tol=_TOL, uncertainty=False)
        whole = LinearFit.of(crossfit.splitter, settings, progress)
        # λ is a few numbers, which can hardly flatter a fold, so the folds share them.
        fixed = replace(settings, family="linear", weight_decay=whole.weight_decay)
        # So are the likelihood's own parameters.
        likelihood = whole.splitter.dataset.likelihood
        dataset, members, last = crossfit.dataset.with_likelihood(likelihood.fixed()), [], None
        for fold in crossfit.folds:
            own = Splitter(dataset.only(fold.train))
            members.append(last := LinearFit.of(own, fixed, Progress(), last).member())
        outputs = crossfit.outputs([*members])
        # Averaging convex fits to parts of the rows gains nothing over one fit to them all.
        return CrossFitted([*members], [whole.member()], outputs, outputs, whole.log, likelihood)
