"""Least favourable nulls: true null hypotheses that are built to cause false rejections."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

import howsparse
from howsparse import simulate

ResponseSampler = Callable[[np.random.Generator], np.ndarray]
DesignSampler = Callable[[np.random.Generator], tuple[np.ndarray, ResponseSampler]]


@dataclass(frozen=True)
class Case:
    """``sample_design`` returns X, with a function that samples y."""

    label: str
    k0: int
    sample_design: DesignSampler
    options: dict = field(default_factory=dict)

    def simulate_pvalues(self, count: int, seed, responses_per_design: int = 10) -> np.ndarray:
        """``seed`` is anything that `numpy.random.default_rng` takes."""
        rng, pvalues = np.random.default_rng(seed), []
        while len(pvalues) < count:
            X, sample_response = self.sample_design(rng)
            Y = np.column_stack([sample_response(rng) for _ in range(responses_per_design)])
            tests = howsparse.sparsity_test_many(X, Y, self.k0, rng=rng, **self.options)
            pvalues += [test.pvalue for test in tests.values()]
        return np.array(pvalues[:count])

    def simulate_rejections(self, count: int, seed) -> np.ndarray:
        """The decisions at 5% for ``count`` responses on one design."""
        return self.simulate_pvalues(count, seed, count) <= 0.05


def make_linear(
    n, p, effects, design="independent", correlation=None, noise_law="gaussian"
) -> DesignSampler:
    def sample_design(rng):
        X = simulate(n, p, design=design, correlation=correlation, rng=rng).X
        return X, lambda rng: simulate(X=X, effects=effects, noise_law=noise_law, rng=rng).y

    return sample_design


def _pair_with_mean(X, mean, rng, sigma=1.0):
    """The columns are shuffled, so that the search cannot profit from their order."""
    return X[:, rng.permutation(X.shape[1])], lambda rng: mean + sigma * rng.normal(size=len(X))


def make_decoys(n, p, terms, count, spread, sets=1, sigma=1.0) -> DesignSampler:
    """Each set has ``count`` columns that are the sum of its true columns plus noise."""

    def sample_design(rng):
        X, k = simulate(n, p, rng=rng).X, terms * sets
        for index in range(sets):
            copies = slice(k + index * count, k + (index + 1) * count)
            total = X[:, index * terms : (index + 1) * terms].sum(axis=1, keepdims=True)
            X[:, copies] = total + spread * X[:, copies]
        return _pair_with_mean(X, X[:, :k].sum(axis=1), rng, sigma)

    return sample_design


def make_cancelling(n, p, terms, residual_scale, proxy_count=20) -> DesignSampler:
    """The true effects cancel but for a small part, which has ``proxy_count`` proxies."""

    def sample_design(rng):
        X = simulate(n, p, rng=rng).X
        remainder = X[:, 0].copy()
        X[:, 0] = X[:, 1:terms].sum(axis=1) / np.sqrt(terms - 1) + residual_scale * remainder
        X[:, terms : terms + proxy_count] += 0.8 * remainder[:, None]
        return _pair_with_mean(X, 30 / np.sqrt(n) * remainder, rng)

    return sample_design


def make_near_duplicates(n, p, residual_scale, effects) -> DesignSampler:
    def sample_design(rng):
        X = simulate(n, p, rng=rng).X
        X[:, p // 2 :] = X[:, : p // 2] + residual_scale * X[:, p // 2 :]
        return X, lambda rng: simulate(X=X, effects=effects, rng=rng).y

    return sample_design


def make_weak_in_cluster(n, p, size, effect) -> DesignSampler:
    def sample_design(rng):
        X = simulate(n, p, rng=rng).X
        X[:, :size] = 0.95 * rng.normal(size=(n, 1)) + 0.3 * X[:, :size]
        return _pair_with_mean(X, effect / np.sqrt(n) * X[:, 0], rng)

    return sample_design


def make_outliers(
    n, p, count, x_scale, error_scale, effects, design="independent"
) -> DesignSampler:
    def sample_design(rng):
        X = simulate(n, p, design=design, rng=rng).X.astype(float)
        X[:count] *= x_scale

        def sample_response(rng):
            y = simulate(X=X, effects=effects, rng=rng).y
            y[:count] += error_scale * rng.normal(size=count)
            return y

        return X, sample_response

    return sample_design


def make_rare_events(n, p, carriers, cases) -> DesignSampler:
    """A response that is mostly zero, on features that are mostly zero."""

    def sample_design(rng):
        X = rng.random((n, p)) < carriers
        return X, lambda rng: (rng.random(n) < cases) + 0.05 * rng.normal(size=n)

    return sample_design


def make_skewed_heteroskedastic(n, p, features, spread, effects=()) -> DesignSampler:
    """Log-normal errors on skewed features, with a spread that grows with a row or a column."""

    def sample_design(rng):
        logs = rng.normal(size=(n, p))
        if features == "counts":
            X = rng.poisson(np.exp(0.7 * (logs + rng.normal(size=(n, 1))) + rng.normal(size=p)))
        else:
            X = np.exp(1.5 * logs)
        standard = X / np.maximum(X.std(axis=0), 0.1)
        sizes = np.linalg.norm(standard, axis=1) if spread == "row" else standard[:, 0]

        def sample_response(rng):
            data = simulate(X=X, effects=effects, noise_law="skewed", rng=rng)
            mean = X @ data.coef
            return mean + (data.y - mean) * sizes / np.sqrt(np.mean(sizes**2))

        return X, sample_response

    return sample_design


def make_glm(n, p, family, intercept, slopes) -> DesignSampler:
    """A logistic or Poisson truth on linked genotypes, with slopes for one standard deviation."""

    def sample_design(rng):
        X = simulate(n, p, design="genotype", rng=rng).X
        common = X[:, X.std(axis=0) > 0.3]
        standard = (common - common.mean(axis=0)) / common.std(axis=0)

        def sample_response(rng):
            chosen = rng.choice(standard.shape[1], len(slopes), replace=False)
            eta = intercept + standard[:, chosen] @ slopes
            return rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(n) < expit(eta)

        return X, sample_response

    return sample_design


def make_batches(groups, p, effects, shared=0.5) -> DesignSampler:
    """X and y both shift from batch to batch."""

    def sample_design(rng):
        X = simulate(len(groups), p, rng=rng).X * np.sqrt(1 - shared)
        X += np.sqrt(shared) * rng.normal(size=(groups.max() + 1, p))[groups]

        def sample_response(rng):
            shifts = rng.normal(size=groups.max() + 1)[groups]
            return simulate(X=X, effects=effects, rng=rng).y + shifts

        return X, sample_response

    return sample_design


BATCHES, FEW_BATCHES = np.repeat(np.arange(30), 4), np.repeat(np.arange(10), 12)
NOISE_DISTRIBUTIONS = ("gaussian", "heavy", "skewed", "uneven_column", "uneven_leverage")

KINDS = {
    "Ordinary designs": [
        Case(f"{design}, {k} effects of {size}", k, make_linear(150, 400, [size] * k, design))
        for design in ("independent", "block", "factor", "genotype")
        for k, size in ((0, 0), (2, 4), (5, 15))
    ],
    "Heavy-tailed, skewed or heteroskedastic noise": [
        Case(
            f"{design}, {k} effects, {distribution}",
            k,
            make_linear(120, 300, [15] * k, design, None, distribution),
        )
        for design in ("heavy_tailed", "factor", "genotype")
        for k in (0, 3)
        for distribution in NOISE_DISTRIBUTIONS[1:]
    ],
    "Skewed and heteroskedastic noise, on skewed features": [
        Case(
            f"{n} x {p}, by {spread}, {k} effects",
            k,
            make_skewed_heteroskedastic(n, p, features, spread, [15] * k),
        )
        for n, p, features in (
            (100, 300, "counts"),
            (500, 80, "log-normal"),
            (200, 4, "log-normal"),
        )
        for spread in ("row", "column")
        for k in (0, 2)
    ],
    "A weak effect in a tight cluster": [
        Case(f"{size} columns, effect {effect}", 1, make_weak_in_cluster(150, 400, size, effect))
        for size in (40, 200)
        for effect in (2.5, 3.5)
    ],
    "Near-duplicates, very little noise": [
        Case(
            f"residual {residual_scale}, effects of {size:g}",
            4,
            make_near_duplicates(100, 400, residual_scale, [size] * 4),
        )
        for residual_scale, size in ((0.1, 20), (0.01, 200), (1e-3, 1e5), (0.5, 1e9))
    ],
    "Decoys near the sum of the true columns": [
        Case(
            f"{sets} x {terms} terms, {count} decoys at {spread}, noise {sigma}",
            terms * sets,
            make_decoys(160, 500, terms, count, spread, sets, sigma),
        )
        for sets, terms, count, spread in (
            (1, 3, 1, 0.3),
            (1, 3, 100, 0.6),
            (1, 3, 300, 2.5),
            (1, 5, 300, 4),
            (2, 3, 100, 0.6),
            (2, 3, 200, 2.5),
        )
        for sigma in (0.3, 1, 2)
    ],
    "Effects that cancel": [
        Case(f"{terms} terms, {p} columns", terms, make_cancelling(150, p, terms, 0.1))
        for terms, p in ((2, 500), (3, 500), (4, 500), (6, 500), (2, 8000), (3, 3000))
    ],
    "Very large effects on correlated columns": [
        Case(f"{design}, {k} effects", k, make_linear(70, 500, [200] * k, design, correlation))
        for design, correlation in (("autoregressive", 0.99), ("factor", 0.8), ("genotype", None))
        for k in (5, 12)
    ],
    "k0 near n / log p and beyond": [
        Case(f"{k} effects", k, make_linear(100, 1000, [100] * k)) for k in (14, 18, 30)
    ],
    "Outliers": [
        Case(
            f"{count} rows, X times {x_scale}, errors of {size}",
            3,
            make_outliers(100, 300, count, x_scale, size, [12] * 3),
        )
        for count in (1, 2)
        for x_scale, size in ((1, 30), (4, 30), (10, 10), (10, 100))
    ],
    "Rare binary features": [
        *(
            Case(
                distribution, 3, make_linear(200, 400, [10] * 3, "rare_binary", None, distribution)
            )
            for distribution in NOISE_DISTRIBUTIONS
        ),
        *(
            Case(f"{rate:.0%} cases", 0, make_rare_events(600, 400, 0.01, rate))
            for rate in (0.02, 0.1)
        ),
        Case("outliers", 0, make_outliers(100, 400, 2, 1, 1000, [], "rare_binary")),
    ],
    "20 to 40 rows": [
        Case(f"{n} x {p}, {distribution}", 2, make_linear(n, p, [15] * 2, noise_law=distribution))
        for n, p in ((20, 10), (20, 100), (40, 400))
        for distribution in NOISE_DISTRIBUTIONS[:4]
    ],
    "Logistic and Poisson truths": [
        Case(f"{family} {intercept} {slopes}", len(slopes), make_glm(500, 200, *truth))
        for truth in (
            ("logistic", -3, []),
            ("logistic", -2, [1.5, -1.5, 1.5]),
            ("poisson", 0, [0.6, 0.6, -0.6]),
            ("poisson", 1, [1, 1]),
        )
        for family, intercept, slopes in [truth]
    ],
    "Batch effects, with groups": [
        Case(f"{g.max() + 1} groups, {k} effects", k, make_batches(g, 200, [15] * k), {"groups": g})
        for g in (BATCHES, FEW_BATCHES)
        for k in (0, 2)
    ],
}
