"""Estimators, covariance types, results, prediction and group comparisons."""
