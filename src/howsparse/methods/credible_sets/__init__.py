"""Credible sets of a fitted null model."""

from howsparse.methods.credible_sets._locate import Evidence, compute_credible_sets

__all__ = ["Evidence", "compute_credible_sets"]
