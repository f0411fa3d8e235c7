"""Misspecified scenarios: dependent rows, nonlinear terms, missing values and categories.

Each samples a true null, or the same data with one further effect.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import howsparse

BURN_IN = 300


@dataclass(frozen=True)
class Scenario:
    """``sample(rng, extra)`` gives X, y and the keywords of the test."""

    label: str
    k0: int
    sample: Callable

    def is_rejected(self, seed, extra: bool = False, **options) -> bool:
        """The decision at 5%. ``seed`` is anything that `numpy.random.default_rng` takes."""
        X, y, own = self.sample(np.random.default_rng(seed), extra)
        return howsparse.sparsity_test(X, y, self.k0, **own, **options).pvalue <= 0.05


def standardise(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def sample_normal(rng, shape):
    return rng.standard_normal(shape)


def sample_student(rng, shape):
    return rng.standard_t(3, shape) / np.sqrt(3)


def sample_lognormal(rng, shape):
    return (rng.lognormal(size=shape) - np.exp(0.5)) / 2.16


def sample_autoregression(rng, shape, lags, sample_noise=sample_normal):
    """Along the first axis, with innovations of variance 1."""
    innovations = sample_noise(rng, (shape[0] + BURN_IN, *shape[1:]))
    return lfilter([1], np.r_[1, -np.array(lags)], innovations, axis=0)[BURN_IN:]


def build_seasonal_lags(first, season, period=12):
    return -np.convolve([1, -first], np.r_[1, np.zeros(period - 1), -season])[1:]


def sample_series(
    n, p, x_lags, noise_lags, rng, extra, sample_noise=sample_normal, persistent=None, timed=False
):
    """Effects of 20, 20 and 9 standard errors of the best linear estimate."""
    X = sample_autoregression(rng, (n, p), x_lags)
    X[:, persistent or p :] = sample_normal(rng, (n, p - (persistent or p)))
    filtered = lfilter(np.r_[1, -np.array(noise_lags)], [1], X[:, :3], axis=0)[len(noise_lags) :]
    slopes = [20, -20, 9 * extra] / np.linalg.norm(filtered, axis=0)
    y = X[:, :3] @ slopes + sample_autoregression(rng, (n,), noise_lags, sample_noise)
    order = rng.permutation(n) if timed else np.arange(n)
    return X[order], y[order], {"time": order} if timed else {}


def sample_slow_component(rng, extra, n=400):
    """A slow component that holds a sixth of the noise."""
    X = sample_autoregression(rng, (n, 100), [0.97]) / 4
    noise = sample_autoregression(rng, (n,), [0.97]) / 10 + sample_normal(rng, n)
    return X, X[:, :3] @ [3, -3, 1.2 * extra] + noise, {}


def sample_overlapping_sums(horizon, reaction, rng, extra, n=400, p=60):
    """Sums of the next shocks, on features that may react to the latest one."""
    shocks = sample_normal(rng, BURN_IN + n + horizon)
    sums = np.convolve(shocks, np.ones(horizon), "valid")[BURN_IN + 1 :]
    news = sample_normal(rng, (BURN_IN + n, p)) + reaction * np.outer(
        shocks[:-horizon], sample_normal(rng, p)
    )
    X = lfilter([1], [1, -0.9], news, axis=0)[BURN_IN:]
    return X, sums + 0.3 * sample_normal(rng, n) + 3 * extra * X[:, 0], {}


def sample_lagged_response(as_covariate, lags, rng, extra, n=200, shuffled=False):
    X = sample_autoregression(rng, (n + len(lags), 80), [0.85]) / 2
    y = lfilter([1], np.r_[1, -np.array(lags)], sample_normal(rng, len(X)) + 0.9 * extra * X[:, 0])
    past = np.column_stack([np.roll(y, lag + 1) for lag in range(len(lags))])
    rows = len(lags) + (rng.permutation(n) if shuffled else np.arange(n))
    if as_covariate:
        return X[rows], y[rows], {"covariates": past[rows]}
    return np.hstack([X, past])[rows], y[rows], {}


def sample_sorted_rows(column, rng, extra, n=200):
    """Independent rows, sorted by the further effect's feature or, for many small ones, by y."""
    X = sample_normal(rng, (n, 300))
    further = 0.45 * X[:, 2] if column == "x" else 0.1 * X[:, 2:202].sum(axis=1)
    y = X[:, 0] + X[:, 1] + extra * further + sample_normal(rng, n)
    order = np.argsort(X[:, 2] if column == "x" else -y)
    return X[order], y[order], {}


def sample_panel(
    units, periods, p, rng, extra, order="units", declare="", share=0.5, lag=0.0, **options
):
    """Each unit shifts both X and y. ``declare`` may hold "groups", "time" and "effects"."""
    sample_noise, size = options.get("sample_noise", sample_normal), options.get("size", 10)
    unit, period = np.divmod(np.arange(units * periods), periods)

    def sample_within_units(width, lag, sample_noise):
        values = sample_autoregression(rng, (periods, units, width), [lag], sample_noise) * np.sqrt(
            1 - lag**2
        )
        return values[period, unit]

    X = np.sqrt(share) * sample_normal(rng, (units, p))[unit]
    X += np.sqrt(1 - share) * sample_within_units(p, 0.8 * (lag > 0), sample_normal)
    error = (1.5 if lag else 1) / np.sqrt(units * (periods - 1) * (1 - share))
    y = (
        X[:, :3] @ [20, -20, size * extra] * error
        + sample_noise(rng, units)[unit]
        + sample_within_units(1, lag, sample_noise)[:, 0]
    )
    orders = {"units": unit, "periods": period, "random": rng.random(len(y))}
    rows = np.argsort(orders[order], kind="stable")
    given = {"groups": unit[rows], "time": period[rows]}
    own = {name: values for name, values in given.items() if name in declare}
    if "effects" in declare:
        own["covariates"] = pd.DataFrame(given).astype("category")
    return X[rows], y[rows], own


def sample_labelled_batches(name, rng, extra):
    """Batches that X hardly reveals, whose numbers are a covariate or a column of IDs."""
    X, y, options = sample_panel(20, 15, 30, rng, extra, "random", "groups", share=0.2)
    if name == "covariate":
        return X, y, {"covariates": {"batch": options["groups"]}}
    return pd.DataFrame(X).add_prefix("x").assign(patient_id=options["groups"]), y, {}


def sample_dated_series(rng, extra):
    X, y, options = sample_series(200, 40, [0.9], [0.8], rng, extra, timed=True)
    days = np.datetime64("2020-01-01") + options["time"].astype("timedelta64[D]")
    return pd.DataFrame(X).add_prefix("x").assign(day=days), y, {}


def sample_skewed_groups(size, shared, rng, extra, n=160, p=200):
    """Skewed noise that grows with a group's depth, as the counts in X do."""
    group = np.arange(n) // size
    depth = sample_normal(rng, (n // size, 1))[group]
    logs = (
        0.5 * (sample_normal(rng, (n, p)) + sample_normal(rng, (n // size, p))[group]) + 0.7 * depth
    )
    X = rng.poisson(np.exp(logs + sample_normal(rng, p))).astype(float)
    X[:, 0] = rng.poisson(4, n)
    spread = np.linalg.norm(X / np.maximum(X.std(axis=0), 0.1), axis=1)
    noise = shared * sample_lognormal(rng, n // size)[group] + (1 - shared / 2) * sample_lognormal(
        rng, n
    )
    return X, extra * X[:, 0] + noise * spread / spread.mean(), {"groups": group}


def sample_families(rng, extra, n=300, size=6):
    """Siblings share half of a polygenic effect, and resemble each other in X."""
    family = np.arange(n) // size
    kinship = (np.eye(n) + (family[:, None] == family)) / 2
    root = np.linalg.cholesky(kinship)
    X = root @ sample_normal(rng, (n, 80))
    y = (
        X[:, :3] @ [1, -1, 0.7 * extra]
        + 1.5 * root @ sample_normal(rng, n)
        + sample_normal(rng, n) / 2
    )
    return X, y, {"kinship": kinship}


def dichotomise_response(sample, rng, extra):
    X, y, options = sample(rng, extra)
    return X, y > np.median(y), options


def sample_features(kind, rng):
    """Skewed sizes on a few common factors, linked genotypes, or a chain of neighbours."""
    if kind == "sizes":
        return np.exp(0.45 * howsparse.simulate(1200, 40, design="factor", rng=rng).X)
    if kind == "few rows":
        return np.exp(0.4 * howsparse.simulate(120, 60, design="factor", rng=rng).X)
    if kind == "genotypes":
        X = howsparse.simulate(600, 300, design="genotype", rng=rng).X.astype(float)
        return X[:, X.std(axis=0) > 0.45]
    return howsparse.simulate(500, 200, design="autoregressive", rng=rng).X


def sample_nonlinear(kind, k, mean, rng, extra, link=lambda y: y, size=12):
    """A mean of three noise standard deviations, on k features that are not too alike."""
    X = sample_features(kind, rng)
    while True:
        chosen = standardise(X[:, rng.choice(X.shape[1], k + 1, replace=False)])
        if np.linalg.eigvalsh(chosen.T @ chosen)[0] > 0.3 * len(X):
            break
    signal = 3 * standardise(mean(*chosen.T[:k]))
    own = np.linalg.qr(np.column_stack([chosen[:, :k], signal, chosen[:, k]]), mode="r")[-1, -1]
    return X, link(signal + extra * size / own * chosen[:, k] + sample_normal(rng, len(X))), {}


def sample_uncorrelated_effect(mean, rng, extra, n=400, p=1200):
    """The true features are uncorrelated with y, and twenty others follow their effect."""
    X = sample_normal(rng, (n, p))
    signal = standardise(mean(X[:, 0], X[:, 1]))
    X[:, 10:30] += 0.6 * signal[:, None]
    y = 2 * signal + 0.55 * extra * X[:, 2] + sample_normal(rng, n)
    return X[:, rng.permutation(p)], y, {}


def sample_nonlinear_covariate(rng, extra, n=800):
    """Age acts nonlinearly and modifies an effect, and many features follow its square."""
    age, others = rng.uniform(-1.7, 1.7, n), sample_normal(rng, (n, 8))
    X = sample_normal(rng, (n, 60)) + 0.4 * np.outer(age**2, sample_normal(rng, 60))
    y = age**2 + X[:, 0] * (1 + age / 2) + 0.35 * extra * X[:, 1] + sample_normal(rng, n)
    return X, y, {"covariates": np.column_stack([others, age])}


def add_missing_values(sample, share, rng, extra):
    X, y, options = sample(rng, extra)
    return np.where(rng.random(X.shape) < share, np.nan, X), y, options


def sample_chain(k, rng, extra, n=700):
    X = sample_autoregression(rng, (8 * k + 40, n), [0.8]).T * 0.6
    return X, X[:, : 8 * k : 8].sum(axis=1) + extra * X[:, -10] + sample_normal(rng, n), {}


def sample_incomplete_column(share, slope, rng, extra, n=600, **options):
    X = sample_autoregression(rng, (100, n), [0.7]).T * 0.7
    y = X[:, [10, 30, 60]] @ [slope, 1, 0.9 * extra] + sample_normal(rng, n)
    X[rng.random(n) < share, 10] = np.nan
    return X, y, options


def sample_logistic(rng, extra):
    X, y, _ = sample_nonlinear("genotypes", 2, np.add, rng, extra, size=40)
    return X, rng.random(len(y)) < expit(y / 1.5), {}


def sample_categories(levels, coding, rng, extra, n=500):
    """The first level stands out, and a number matters too."""
    X = pd.DataFrame(sample_normal(rng, (n, 20))).add_prefix("x")
    level = rng.integers(levels, size=n)
    X["place"], X["colour"] = pd.Categorical(level), rng.choice(["red", "green", "blue"], n)
    effects = np.r_[5, sample_normal(rng, levels - 1) * (coding == "category")]
    y = effects[level] + X["x0"] + 0.4 * extra * X["x1"] + sample_normal(rng, n)
    return (X if coding == "category" else pd.get_dummies(X, drop_first=True)), y, {}


def shift_log(x):
    return standardise(np.log(x - x.min() + 0.25))


def combine_four_terms(a, b, c, d):
    return shift_log(a) + standardise(b * b) + 2 * (c > 0) + d


def sum_columns(*columns):
    return sum(columns)


def censor_at_zero(y):
    return np.maximum(y, 0)


def _build_scenarios(k0, cases):
    return [Scenario(label, k0, partial(*call[:-1], **call[-1])) for label, call in cases.items()]


def _build_nonlinear_scenarios(k, cases):
    return [
        Scenario(label, k, partial(sample_nonlinear, kind, k, mean, **options))
        for label, (kind, mean, options) in cases.items()
    ]


TIMED_GROUPS = {"lag": 0.6, "declare": "groups time", "order": "random"}
KINDS = {
    "Serial noise": [
        *_build_scenarios(
            2,
            {
                "80 rows": (sample_series, 80, 40, [0.8], [0.6], {}),
                "1,000 rows, weak": (sample_series, 1000, 300, [0.95], [0.3], {}),
                "very weak": (sample_series, 240, 120, [0.9], [0.1], {}),
                "two lags": (sample_series, 300, 100, [1.2, -0.4], [1.1, -0.35], {}),
                "negative": (sample_series, 240, 120, [-0.7], [-0.5], {}),
                "random walks": (sample_series, 200, 60, [0.999], [0.995], {}),
                "8 features": (sample_series, 200, 8, [0.9], [0.7], {}),
                "20 of 150 persist": (sample_series, 240, 150, [0.9], [0.7], {"persistent": 20}),
                "heavy": (sample_series, 240, 120, [0.9], [0.6], {"sample_noise": sample_student}),
                "skewed": (
                    sample_series,
                    240,
                    120,
                    [0.9],
                    [0.6],
                    {"sample_noise": sample_lognormal},
                ),
                "drift": (sample_slow_component, {}),
                "shuffled, with a column of dates": (sample_dated_series, {}),
            },
        ),
    ],
    "Seasons and overlapping sums": [
        *_build_scenarios(
            2,
            {
                "monthly": (
                    sample_series,
                    300,
                    100,
                    build_seasonal_lags(0.5, 0.7),
                    build_seasonal_lags(0, 0.5),
                    {},
                ),
                "weekly": (
                    sample_series,
                    520,
                    60,
                    build_seasonal_lags(0, 0.8, 52),
                    build_seasonal_lags(0, 0.5, 52),
                    {},
                ),
            },
        ),
        *_build_scenarios(
            0,
            {
                "sums of 6": (sample_overlapping_sums, 6, 0, {}),
                "sums of 24": (sample_overlapping_sums, 24, 0, {}),
                "sums of 12, features react": (sample_overlapping_sums, 12, 0.6, {}),
            },
        ),
    ],
    "Lags of y": [
        *_build_scenarios(
            0,
            {
                "a covariate": (sample_lagged_response, True, [0.9], {}),
                "two covariates": (sample_lagged_response, True, [0.5, 0.3], {}),
                "a covariate, rows shuffled": (
                    sample_lagged_response,
                    True,
                    [0.8],
                    {"shuffled": True},
                ),
            },
        ),
        *_build_scenarios(1, {"a feature": (sample_lagged_response, False, [0.8], {})}),
    ],
    "Independent rows, sorted": _build_scenarios(
        2,
        {
            "by a feature": (sample_sorted_rows, "x", {}),
            "by y": (sample_sorted_rows, "y", {}),
        },
    ),
    "Batches that were not declared": _build_scenarios(
        2,
        {
            "40 of 6, 15 features": (sample_panel, 40, 6, 15, {}),
            "40 of 6, shuffled": (sample_panel, 40, 6, 60, {"order": "random"}),
            "6 of 40, shuffled": (sample_panel, 6, 40, 200, {"order": "random"}),
            "150 of 2, shuffled": (sample_panel, 150, 2, 200, {"order": "random"}),
            "faint, shuffled": (sample_panel, 20, 12, 300, {"order": "random", "share": 0.2}),
            "period by period": (sample_panel, 40, 6, 20, {"order": "periods"}),
            "numbered by a covariate": (sample_labelled_batches, "covariate", {}),
            "repeated IDs": (sample_labelled_batches, "IDs", {}),
            "skewed shifts": (sample_panel, 30, 8, 120, {"sample_noise": sample_lognormal}),
            "serial within units": (sample_panel, 40, 8, 60, {"lag": 0.6}),
        },
    ),
    "Fixed effects": _build_scenarios(
        2,
        {
            "40 units, serial": (sample_panel, 40, 6, 40, {"lag": 0.6, "declare": "effects"}),
            "150 units, serial": (sample_panel, 150, 5, 40, {"lag": 0.6, "declare": "effects"}),
            "150 pairs": (sample_panel, 150, 2, 40, {"declare": "effects"}),
            "150 periods, serial": (sample_panel, 6, 150, 30, {"lag": 0.6, "declare": "effects"}),
            "150 units as groups": (
                sample_panel,
                150,
                4,
                40,
                {"lag": 0.6, "declare": "effects groups"},
            ),
        },
    ),
    "Declared groups, time or kinship": [
        *_build_scenarios(
            2,
            {
                "20 groups, 7 errors": (
                    sample_panel,
                    20,
                    12,
                    120,
                    {"declare": "groups", "size": 7},
                ),
                "groups and time": (sample_panel, 30, 8, 60, TIMED_GROUPS),
                "3 long series": (sample_panel, 3, 80, 60, TIMED_GROUPS),
                "time": (sample_series, 240, 120, [0.9], [0.6], {"timed": True}),
                "kinship": (sample_families, {}),
                "binary, groups": (
                    dichotomise_response,
                    partial(sample_panel, 60, 8, 60, declare="groups", size=14),
                    {},
                ),
                "binary, kinship": (dichotomise_response, partial(sample_families, n=600), {}),
            },
        ),
        *_build_scenarios(
            0,
            {
                "skewed rows in pairs": (sample_skewed_groups, 2, 0, {}),
                "skewed groups": (sample_skewed_groups, 4, 1, {}),
            },
        ),
    ],
    "Nonlinear terms and interactions": [
        *_build_nonlinear_scenarios(1, {"root": ("sizes", lambda a: np.sqrt(a - a.min()), {})}),
        *_build_nonlinear_scenarios(
            2,
            {
                "log": ("sizes", lambda a, b: shift_log(a) + b, {}),
                "wave": ("sizes", lambda a, b: standardise(np.sin(2 * a)) + b, {}),
                "ratio": ("sizes", lambda a, b: (a - a.min() + 0.5) / (b - b.min() + 0.5), {}),
                "the larger": ("sizes", np.maximum, {}),
                "square": ("chain", lambda a, b: standardise(a * a + a) + b, {}),
                "step, few rows": ("few rows", lambda a, b: 2 * (a > 0) + b, {}),
                "product, few rows": ("few rows", lambda a, b: a + b + standardise(a * b), {}),
                "dominance": ("genotypes", lambda a, b: standardise(1.0 * (a > a.min())) + b, {}),
                "epistasis": (
                    "genotypes",
                    lambda a, b: (a > a.min()) * (b > b.min()) + 0.3 * a,
                    {},
                ),
            },
        ),
        *_build_nonlinear_scenarios(
            3, {"triple": ("sizes", lambda a, b, c: a + b + c + standardise(a * b * c), {})}
        ),
        *_build_nonlinear_scenarios(4, {"four": ("sizes", combine_four_terms, {})}),
        *_build_scenarios(1, {"a nonlinear covariate": (sample_nonlinear_covariate, {})}),
        *_build_scenarios(
            2,
            {
                "a square, uncorrelated with y": (
                    sample_uncorrelated_effect,
                    lambda a, b: a * a + 0.7 * b,
                    {},
                ),
                "a product, uncorrelated with y": (sample_uncorrelated_effect, np.multiply, {}),
            },
        ),
    ],
    "Links": [
        *_build_nonlinear_scenarios(
            2,
            {
                "log-normal": ("chain", sum_columns, {"link": lambda y: np.exp(y / 3)}),
                "censored": ("sizes", sum_columns, {"link": censor_at_zero, "size": 14}),
                "censored, few rows": (
                    "few rows",
                    sum_columns,
                    {"link": censor_at_zero, "size": 16},
                ),
                "censored log": (
                    "sizes",
                    lambda a, b: shift_log(a) + b,
                    {"link": censor_at_zero, "size": 16},
                ),
                "rating": (
                    "sizes",
                    sum_columns,
                    {"link": lambda y: np.clip(np.round(y / 2), -2, 2)},
                ),
                "share": ("sizes", sum_columns, {"link": lambda y: expit(y / 2)}),
                "probit": ("sizes", sum_columns, {"link": lambda y: y > 1, "size": 25}),
            },
        ),
        *_build_nonlinear_scenarios(
            5, {"log-normal, five": ("sizes", sum_columns, {"link": lambda y: np.exp(y / 3)})}
        ),
    ],
    "Missing values in X": [
        *_build_scenarios(
            2,
            {
                "one column, 80%": (sample_incomplete_column, 0.8, 2, {}),
                "one column, Gaussian": (sample_incomplete_column, 0.6, 2, {"noise": "gaussian"}),
                "one weak column, 50%": (sample_incomplete_column, 0.5, 0.4, {}),
                "genotypes, 20%": (
                    add_missing_values,
                    partial(sample_nonlinear, "genotypes", 2, sum_columns),
                    0.2,
                    {},
                ),
                "sizes, 40%": (
                    add_missing_values,
                    partial(sample_nonlinear, "sizes", 2, sum_columns, size=24),
                    0.4,
                    {},
                ),
                "few rows, 10%": (
                    add_missing_values,
                    partial(sample_nonlinear, "few rows", 2, sum_columns),
                    0.1,
                    {},
                ),
                "with a curve": (
                    add_missing_values,
                    partial(sample_nonlinear, "sizes", 2, lambda a, b: shift_log(a) + b),
                    0.1,
                    {},
                ),
                "with a logistic link": (add_missing_values, sample_logistic, 0.08, {}),
                "with serial noise": (
                    add_missing_values,
                    partial(sample_series, 240, 120, [0.9], [0.6]),
                    0.05,
                    {},
                ),
            },
        ),
        *_build_scenarios(
            20, {"twenty effects, 20%": (add_missing_values, partial(sample_chain, 20), 0.2, {})}
        ),
    ],
    "Categories": _build_scenarios(
        2,
        {
            "12 levels": (sample_categories, 12, "category", {}),
            "60 levels": (sample_categories, 60, "category", {}),
            "as indicators": (sample_categories, 12, "indicators", {}),
        },
    ),
}
