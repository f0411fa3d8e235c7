"""Sex as a default covariate of genotypes, whose variants on X and Y would be its proxies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from howsparse._records import Record
from howsparse.storage import Column, factorise_keys, is_frame, make_column, normalise_chromosome

_SEX_CHROMOSOMES = {"X", "Y", "Z", "W", "23", "24"}
"""PLINK numbers the human X and Y 23 and 24. In other species the covariate is merely needless."""


@dataclass(frozen=True)
class SexCovariate(Record):
    """The sex in the genotype file became a covariate."""


def read_file_sex(X: Any) -> Column | None:
    """The sex of each row, if ``X`` is a genotype file that has it and a sex chromosome."""
    if is_frame(X) or getattr(X, "sex", None) is None or not hasattr(X, "chromosome"):
        return None
    if _SEX_CHROMOSOMES.isdisjoint(normalise_chromosome(c).upper() for c in set(X.chromosome)):
        return None
    labels = np.select([X.sex == 1, X.sex == 2], ["male", "female"], "unknown").astype(object)
    return make_column("covariates", "sex", labels) if {"male", "female"} <= set(labels) else None


def is_sex_needed(sex: Column, responses: Sequence[Column], covariates: Sequence[Column]) -> bool:
    """Whether ``sex`` is neither among the aligned ``covariates`` nor the response itself."""

    def encodes_sex(column: Column) -> bool:
        is_known = ~column.missing & (sex.values != "unknown")
        own, expected = (factorise_keys(c.values[is_known].astype(str))[0] for c in (column, sex))
        return np.array_equal(own, expected)

    return not (any(map(encodes_sex, covariates)) or all(map(encodes_sex, responses)))
