"""Distances over mixed columns, weight kernels and the k-NN estimators."""
