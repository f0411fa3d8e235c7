"""The statistics of a null model with several residuals, such as one for each class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from howsparse._types import Floats
from howsparse.covariance.bootstrap import ErrorDistribution
from howsparse.methods.witness._statistics import Statistics
from howsparse.search import SupportFit


class JointStatistics(Statistics):
    """The maximum of "few" over the residuals, and the sum of each other statistic.

    Every residual of a row or cluster gets the same bootstrap multiplier. The replicates then have
    the residuals' joint distribution, so no correction for their number is needed. The inherited
    attributes describe the first residual.
    """

    def __init__(
        self, fits: Sequence[SupportFit], distribution: ErrorDistribution, total_df: int
    ) -> None:
        dfs = [total_df - len(fit.triangle) for fit in fits]
        errors = [distribution.fit(fit, df, True) for fit, df in zip(fits, dfs, strict=True)]
        skewness = max(fitted.multiplier_skewness for fitted in errors)
        first, *others = (
            (fit, distribution, replace(fitted, multiplier_skewness=skewness), df)
            for fit, fitted, df in zip(fits, errors, dfs, strict=True)
        )
        super().__init__(*first)
        self._others = [Statistics(*arguments) for arguments in others]

    def table(self, batches: range) -> Floats:
        first = super().table(batches)
        tables = [dict(zip(self.names, first, strict=True))]
        for other in self._others:
            table = other.table(batches)
            tables.append(dict(zip(other.names, table, strict=True)))
        # A statistic that is unreliable for one residual is omitted for all.
        self.names = tuple(name for name in self.names if all(name in own for own in tables))
        stacks = {name: np.array([own[name] for own in tables]) for name in self.names}
        return np.array([(x.max(0) if name == "few" else x.sum(0)) for name, x in stacks.items()])
