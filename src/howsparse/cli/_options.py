"""Groups of options that several commands share. Their docstrings are the help text."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter, Token

from howsparse._errors import InputError
from howsparse.cli import _groups
from howsparse.cli._messages import format_option
from howsparse.covariance import Noise
from howsparse.data import Missing
from howsparse.files import Data, Format, read_data
from howsparse.models import Model as ModelName


def _parse_integer(_: Any, tokens: Sequence[Token]) -> int:
    """Unlike the parser's own conversion, this does not round 1.5 to 2."""
    text = tokens[0].value
    if re.fullmatch(r"[-+]?\d+", text) is None:
        raise ValueError(f"{text!r} is not an integer.")
    return int(text)


Integer = Annotated[int, Parameter(converter=_parse_integer)]


@dataclass(frozen=True, kw_only=True)
class _Format(Format):
    header_row: Integer | None = None


FormatOptions = Annotated[_Format | None, Parameter(name="*", group=_groups.FORMAT)]


@Parameter(name="*", group=_groups.DATA)
@dataclass(frozen=True, kw_only=True)
class Columns:
    """The roles of columns.

    Parameters
    ----------
    target
        The response. Like all options that name columns, it can be repeated, and takes lists
        (a,b) and patterns ('PC*').
    target_file
        A file with the response, joined by ID.
    covariates
        Columns that are always in the model and never counted.
    covariate_file
        A file of covariates, joined by ID. All its columns are used, unless some are named.
    categorical
        Covariates whose numbers are codes of categories.
    groups
        The column that labels clusters of dependent rows, such as a batch. Several columns give
        multi-way clustering.
    sample_weight
        The column of precision weights.
    time
        The column of numbers or dates that orders the rows in time, within groups if given.
    coordinates
        The columns of the rows' spatial positions. Errors may be correlated between nearby rows.
    event
        The column that is true where the target, a right-censored time, is observed.
    offset
        The column of a known term of the linear predictor, such as a log exposure.
    kinship
        A relationship matrix, joined by ID: GCTA's .grm.bin, PLINK's .rel or a square table.
    feature_groups
        A file of two columns, a feature and its group. Each group counts once.
    among
        Count only these features, with the others in the model. Takes groups, a file of names
        and, for genotypes, a chromosome or an interval (2:1Mb-3Mb) too.
    ids
        The columns that identify a sample, where they are not recognised.
    features
        Use only these columns as features.
    drop
        Drop these columns.
    by_position
        Pair the rows of the files in order, whatever their IDs.
    """

    target: list[str] | None = None
    target_file: Annotated[str | None, Parameter(alias="--pheno")] = None
    covariates: list[str] | None = None
    covariate_file: Annotated[str | None, Parameter(alias="--covar")] = None
    categorical: list[str] | None = None
    groups: list[str] | None = None
    sample_weight: Annotated[str | None, Parameter(alias="--weights")] = None
    time: str | None = None
    coordinates: list[str] | None = None
    event: str | None = None
    offset: str | None = None
    kinship: str | None = None
    feature_groups: str | None = None
    among: list[str] | None = None
    ids: Annotated[list[str] | None, Parameter(name="--id")] = None
    features: list[str] | None = None
    drop: list[str] | None = None
    by_position: bool = False

    def list_inputs(self, data: tuple[str, ...]) -> list[str | None]:
        """All files that `read` opens."""
        named = self.target_file, self.covariate_file, self.kinship, self.feature_groups
        return [*data, *named, *filter(os.path.isfile, self.among or ())]

    def read(
        self, data: tuple[str, ...], format: Format | None, *, as_chunks: bool = False
    ) -> Data:
        """Read the files."""
        return read_data(data, **asdict(self), format=format, as_chunks=as_chunks)

    def get_given_options(self) -> dict[str, Any]:
        """The options that were given."""
        return {name: value for name, value in asdict(self).items() if value}

    def require_target(self) -> None:
        """Raise, before any file is read, if no response is named."""
        if self.target is None and self.target_file is None:
            raise InputError("Name the response with --target, or its file with --target-file.")


@Parameter(name="*", group=_groups.TEST)
@dataclass(frozen=True, kw_only=True)
class Model:
    """The keywords of the tests.

    Parameters
    ----------
    method
        witness (the default), or a test of the paper: threshold, fourier, intermediate, chi2,
        infimum, independent, ustat, refit, general, ols or debiased.
    model
        Declare one model. By default the null includes nonlinear terms, interactions and links.
    noise
        Declare the rows independent, with heteroskedastic (robust) or Gaussian errors. By default
        dependence between rows is detected and modelled.
    background
        Count only effects that stand out from a dense random effect of all features. That covers
        dependence of unknown structure. By default it is used where the data call for it.
    n_covariates_removed
        The number of covariates that were regressed out of the features and the target beforehand.
    sigma
        The standard deviation of the errors, where it is known.
    no_intercept
        Fit no intercept.
    missing
        For a missing feature or covariate: stop, drop the row, or impute the mean, which for a
        covariate can raise the bound. By default features are imputed, with allowance for the
        error, and rows with other missing values are dropped.
    selector
        For refit and general: mcp (the default), scad, l0 or iterated.
    n_splits
        For tests that split the rows: how many splits to merge.
    constants
        NAME=VALUE, repeated: apply the paper's rule as printed, with these constants.
    """

    method: str | None = None
    model: ModelName | None = None
    noise: Noise | None = None
    background: Annotated[bool | None, Parameter(negative="--no-background")] = None
    n_covariates_removed: Integer | None = None
    sigma: float | None = None
    no_intercept: bool = False
    missing: Missing | None = None
    selector: str | None = None
    n_splits: Integer | None = None
    constants: list[str] | None = None

    def to_keywords(self) -> dict[str, Any]:
        """Those that were given, as the library takes them."""
        keywords = asdict(self)
        if keywords.pop("no_intercept"):
            keywords["fit_intercept"] = False
        if self.constants is not None:
            pairs = [pair for text in self.constants for pair in text.split(",")]
            keywords["constants"] = dict(map(_parse_constant, pairs))
        return drop_unset(**keywords)


@Parameter(name="*", group=_groups.COMPUTING)
@dataclass(frozen=True, kw_only=True)
class Computing:
    """Randomness and parallel work.

    Parameters
    ----------
    rng
        The seed. Without it, too, every run gives the same result.
    n_jobs
        How many cores to use; -1 for all.
    scheduler
        The address of a Dask scheduler whose workers do the work.
    """

    rng: Annotated[Integer | None, Parameter(alias="--seed")] = None
    n_jobs: Integer | None = None
    scheduler: str | None = None

    def to_keywords(self) -> dict[str, Any]:
        """Those that were given, as the library takes them."""
        return drop_unset(rng=self.rng, n_jobs=self.n_jobs)


def drop_unset(**options: Any) -> dict[str, Any]:
    """The options that were given, so that the library's defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}


def reject_options(options: Iterable[str], reason: str) -> None:
    """Raise for options that would otherwise be ignored."""
    for name in options:
        raise InputError(f"{format_option(name)} {reason}.")


def _parse_constant(pair: str) -> tuple[str, float]:
    name, _, value = pair.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise InputError(f"--constants takes NAME=VALUE; got {pair!r}.") from None
