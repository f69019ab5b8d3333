"""What a model and the baseline say of a fold's test rows."""

from natfit.distributions import Distribution, Forecast
from natfit.model.likelihoods import Likelihood
from natfit.model.likelihoods.constant import baseline_beside, marginal_beside
from natfit.predictor import Predictor
from natfit.training.preparing.dataset import Dataset
from natfit.training.splitting.folds import Fold, training_rows, training_truth


def predictive_for(dataset: Dataset, fold: Fold, fit: Predictor) -> Distribution:
    if fit.likelihood.has_noise and fit.calibrator.noise is None:
        raise ValueError("a held-out density needs the posterior: fit with uncertainty=True")
    return fit.distribution(Forecast.concatenate(dataset.on_rows(fold.test, fit.forecast)))


def baseline_for(dataset: Dataset, fold: Fold, likelihood: Likelihood) -> Distribution:
    """For the fold's test rows, from its training targets alone."""
    target, (targets, weights) = dataset.target, training_truth(dataset, fold)
    seen, unseen = dataset.offsets(training_rows(fold)), dataset.offsets(fold.test)
    marginal = marginal_beside(likelihood, seen, target, target.decode(targets), weights)
    return baseline_beside(likelihood, unseen, target, marginal, len(fold.test))
