"""Scenarios whose true sparsity curve is known."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.signal import lfilter

from howsparse.analyses.curve._run import compute_envelope, prepare_curve_problem
from howsparse.analyses.options import split_options
from howsparse.data import prepare_problem

N_GROUPS = 40
PERIODS = 5


@dataclass(frozen=True)
class Case:
    """Half of the variance is explained, on a design that is drawn anew each time."""

    n: int
    p: int
    effects: str
    noise: str = "normal"
    design: str = "independent"
    declare: str = ""
    counts: tuple[int, ...] = field(default=(0, 3, 10), repr=False)

    def __str__(self):
        declared = f", with {self.declare}" if self.declare else ""
        shape = f"{self.n:,} x {self.p:,} {self.design}"
        return f"{shape}; {self.effects}; {self.noise} noise{declared}"

    def sample(self, rng):
        """X, y, the keywords, and the true curve at ``counts``."""
        groups = np.arange(self.n) % N_GROUPS
        X = sample_design(self.design, self.n, self.p, groups, rng)
        units, covariates = np.arange(self.n) // PERIODS, None
        centred = X - X.mean(axis=0)
        if self.declare == "fixed effects":
            covariates, centred = {"unit": units.astype(str)}, demean_units(X)
        elif self.declare == "covariates":
            covariates = rng.standard_normal((self.n, self.n // PERIODS - 1))
            covariates -= covariates.mean(axis=0)
            centred -= covariates @ np.linalg.lstsq(covariates, centred)[0]
        theta = np.zeros(self.p)
        sizes = build_effects(self.effects, self.p)
        theta[rng.permutation(self.p)[: len(sizes)]] = sizes * rng.choice([-1, 1], len(sizes))
        mean = centred @ theta
        mean *= np.sqrt(self.n) / np.linalg.norm(mean)
        noise, lost = sample_noise(self.noise, X, groups, rng)
        if covariates is not None:
            lost = (
                self.n / PERIODS * (compute_centring_loss(PERIODS) if self.noise == "serial" else 1)
            )
        total = mean @ mean + self.n - lost
        truth = [compute_least_error(centred, mean, theta, k) / total for k in self.counts]
        declared = {
            "time": {"time": np.arange(self.n)},
            "groups": {"groups": groups},
            "sigma": {"sigma": 1.0},
            "robust": {"noise": "robust"},
        }.get(self.declare, {} if covariates is None else {"covariates": covariates})
        if self.declare == "5% missing":
            X[rng.random(X.shape) < 0.05] = np.nan
        elif self.declare == "an incomplete cause":
            X[rng.random(self.n) < 0.4, np.abs(theta).argmax()] = np.nan
        return X, mean + noise, declared, np.array(truth)

    def simulate_misses(self, seed):
        """For each count: whether the band lay above the truth, whether below, and its width."""
        rng = np.random.default_rng(seed)
        X, y, options, truth = self.sample(rng)
        # The bound does not enter the band, and would take most of the time.
        call, counts = split_options(options), list(self.counts)
        prepare_data = partial(prepare_problem, X, y, **call.data, layout=call.settings.layout)
        problem = prepare_curve_problem(prepare_data(), prepare_data)
        band, _ = compute_envelope(problem, call.settings, 0.95, max(counts))
        low, high = band.low[counts], band.high[counts]
        return np.array([low > truth + 1e-9, high < truth - 1e-9, high - low])


def build_effects(kind, p):
    ranks = np.arange(1.0, p + 1)
    return {
        "3 effects": np.ones(3),
        "20 tied effects": np.ones(20),
        "all tied": np.ones(p),
        "1/j": 1 / ranks,
        "1/j²": 1 / ranks**2,
    }[kind]


def filter_autoregression(values, rho, axis=0):
    values = np.moveaxis(values, axis, 0) * np.sqrt(1 - rho**2)
    values[0] /= np.sqrt(1 - rho**2)
    return np.moveaxis(lfilter([1], [1, -rho], values, axis=0), 0, axis)


def compute_centring_loss(n):
    """The expected squares that centring takes from n rows of serial noise."""
    lags = np.arange(1, n)
    return 1 + 2 * (1 - lags / n) @ 0.7**lags


def demean_units(X):
    panel = X.reshape(-1, PERIODS, X.shape[1])
    return (panel - panel.mean(axis=1, keepdims=True)).reshape(X.shape)


def sample_design(kind, n, p, groups, rng):
    X = rng.standard_normal((n, p))
    if kind == "correlated":
        return filter_autoregression(X, 0.7, axis=1)
    if kind == "persistent":
        return filter_autoregression(X, 0.7)
    if kind == "grouped":
        return X + 0.7 * rng.standard_normal((N_GROUPS, p))[groups]
    if kind == "unequal row norms":
        return X * np.exp(0.4 * rng.standard_normal((n, 1)))
    return X


def sample_noise(kind, X, groups, rng):
    """Noise of average variance 1, and what centring is expected to take from its squares."""
    n = len(X)
    noise = rng.standard_normal(n)
    if kind == "serial":
        return filter_autoregression(noise, 0.7), compute_centring_loss(n)
    if kind == "grouped":
        return (noise + rng.standard_normal(N_GROUPS)[groups]) / np.sqrt(2), (1 + n / N_GROUPS) / 2
    if kind == "serial and grouped":
        parts = [sample_noise(part, X, groups, rng) for part in ("serial", "grouped")]
        return (parts[0][0] + parts[1][0]) / np.sqrt(2), (parts[0][1] + parts[1][1]) / 2
    if kind == "exponential":
        noise = rng.exponential(size=n) - 1
    elif kind == "log-normal":
        noise = (np.exp(noise) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
    elif kind == "heteroskedastic":
        variances = np.square(X).sum(axis=1)
        noise *= np.sqrt(variances / variances.mean())
    return noise, 1


def compute_least_error(X, mean, theta, k):
    """The least that k columns leave of the mean, by swaps from the k largest effects."""
    support, left = np.argsort(-np.abs(theta))[:k], mean @ mean
    gram_rows, scores, squares = X[:, support].T @ X, X.T @ mean, np.square(X).sum(axis=0)
    for i in 3 * list(range(k)):
        kept, rows = np.delete(support, i), np.delete(gram_rows, i, axis=0)
        weights = np.linalg.solve(rows[:, kept], np.column_stack([rows, scores[kept]]))
        norms = np.maximum(squares - (weights[:, :-1] * rows).sum(axis=0), 1e-6)
        gains = (scores - weights[:, -1] @ rows) ** 2 / norms
        gains[kept] = -1
        if (best := gains.argmax()) != support[i]:
            support[i], gram_rows[i] = best, X[:, best] @ X
        left = mean @ mean - weights[:, -1] @ scores[kept] - gains[best]
    return max(left, 0)
