"""The steps put together, for each family of estimator. Each gives a predictor."""
