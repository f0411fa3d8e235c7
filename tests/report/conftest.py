"""Results built by hand, so that their display is tested apart from any method."""

from dataclasses import replace

import numpy as np
import pytest

from howsparse import DataSummary, Landscape, Signal
from howsparse.data import ImputedFeatures, MissingValueRows
from howsparse.results import MethodSummary, Part, SparsityBound, SparsityTest, WitnessFit


@pytest.fixture
def fields():
    rng, scores = np.random.default_rng(0), np.linspace(3, 1.5, 30)
    fit = WitnessFit(
        coef=np.array([2.5, -0.125]),
        stand_ins=(("gene B", "gene C"), ()),
        variance_explained=0.731,
        fitted=rng.normal(size=80),
        residuals=rng.normal(size=80),
        leverage=np.r_[0.6, np.full(79, 0.03)],
        scores=scores,
        score_envelope=np.outer([0.9, 1, 1.2], scores),
        shares=np.array([0.131, 0.6]),
    )
    data = DataSummary(
        80,
        1200,
        ("sex",),
        constant=("flat",),
        copies=(("echo", "age"),),
        note_records=(MissingValueRows(2, "y"),),
    )
    method = MethodSummary(
        "witness", ("independent errors",), "simulated", (("noise", "robust"),), 17
    )
    return {
        "pvalues": np.array([1e-20, 0.003, 0.41]),
        "witness": ("gene A", "age"),
        "parts": (Part("few", 9.0, 0.2), Part("many", 0.3, 0.001), Part("rss", np.nan, 1.0)),
        "method": method,
        "data": data,
        "fit": fit,
        "note_records": (ImputedFeatures(3),),
    }


@pytest.fixture
def bound(fields):
    return SparsityBound(lower=2, confidence_level=0.95, **fields)


@pytest.fixture
def bound_with_sets(bound):
    landscape = Landscape(np.array([0, 2, 3, 4]), np.array([1.0, 6.0, 600.0, 5.0]), 500)
    signals = (
        Signal(("age",), (1.0,), (1.0,), (3,), 40.0, landscape),
        Signal(("gene A", "gene B"), (0.7, 0.28), (1.0, 0.9), (4, 2), 6.0, landscape),
    )
    return replace(bound, signals=signals)


@pytest.fixture
def unrejected(fields):
    return SparsityTest(k0=2, pvalue=0.41, statistic=np.inf, **fields)


@pytest.fixture
def zscore_bound():
    return SparsityBound(
        lower=7000,
        confidence_level=0.95,
        pvalues=np.r_[np.zeros(3000), np.geomspace(1e-200, 0.05, 4000), 0.0502],
        witness=tuple(range(7000)),
        parts=(),
        method=MethodSummary("fourier", ("independent z-scores",), "asymptotic"),
        data=DataSummary(0, 10**6, fit_intercept=False),
    )
