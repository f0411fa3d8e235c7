"""Tables with many rows, whose correlated features act through irregular functions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import zscore

SUPPORT = ("east", "north")
VARIANTS = (
    "continuous",
    "binary",
    "count",
    "category",
    "missing values",
    "covariate",
    "groups",
    "serial errors",
)


@dataclass(frozen=True)
class MapTable:
    """The mean is a map in two coordinates, and four other features are noisy, similar maps.

    The last feature is independent of the rest. It matters only if an `effect` is sampled.
    """

    variant: str = "continuous"
    row_count: int = 800

    @property
    def label(self):
        return f"map: {self.variant}"

    def sample(self, seed, effect=None, effect_z=14):
        """Return X, y and the keywords. `effect` is "linear", "square" or "interaction"."""
        rng, n = np.random.default_rng(seed), self.row_count
        east, north = rng.uniform(-1, 1, (2, n))
        options = {}
        if self.variant == "category":
            east = np.round(4 * east) / 4
        centres = rng.uniform(-1, 1, (12, 2))
        districts = np.argmin(
            np.hypot(east[:, None] - centres[:, 0], north[:, None] - centres[:, 1]), 1
        )
        levels = rng.standard_normal((12, 5))
        mean = zscore(levels[districts, 0])
        proxies = (
            0.7 * mean[:, None] + 0.5 * levels[districts, 1:] + 0.7 * rng.standard_normal((n, 4))
        )
        extra = rng.standard_normal(n)
        X = pd.DataFrame(proxies).add_prefix("proxy").assign(east=east, north=north, extra=extra)
        shapes = {
            None: 0,
            "linear": extra,
            "square": zscore(np.abs(extra)),
            "interaction": extra * np.sign(north),
        }
        mean = mean + effect_z / np.sqrt(n) * shapes[effect] * (
            2 if self.variant == "binary" else 1
        )
        errors = rng.standard_normal(n)
        if self.variant == "category":
            X["east"] = [f"strip {value}" for value in east]
        elif self.variant == "missing values":
            X = X.mask(rng.random(X.shape) < 0.08)
        elif self.variant == "covariate":
            options["covariates"] = X.pop("east")
        elif self.variant == "groups":
            options["groups"] = groups = np.arange(n) // 8
            errors = zscore(errors + rng.standard_normal(n)[groups])
            X["proxy0"] += 2 * rng.standard_normal(n)[groups]
        elif self.variant == "serial errors":
            errors, drift = zscore(
                lfilter([1], [1, -0.8], [errors, rng.standard_normal(n)]), axis=1
            )
            X[["proxy0", "proxy1"]] += 2 * drift[:, None]
        if self.variant == "binary":
            return X, rng.random(n) < expit(1.5 * mean), options
        if self.variant == "count":
            return X, rng.poisson(np.exp(1 + 0.5 * mean)), options
        return X, mean + errors, options

    @property
    def true_count(self):
        """The number of features that matter without a further effect."""
        return len(SUPPORT) - (self.variant == "covariate")
