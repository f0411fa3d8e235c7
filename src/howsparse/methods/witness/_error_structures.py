"""The models of the dependence between rows under which null models are tested.

Declared dependence replaces independence. Detected dependence is tested in addition, so it can
raise a p-value but never lower one.
"""

from collections.abc import Iterator
from functools import cached_property, partial

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.covariance import (
    Dependence,
    DependenceTerm,
    PredeterminedRegressorsTerm,
    PseudoreplicationTerm,
    VarianceWeighting,
    WithinFixedEffectsTerm,
    average_clusters,
    detect_dependence,
    find_pseudoreplicates,
    fit_declared_dependence,
    has_predetermined_terms,
    infer_row_order,
    is_constant_within,
    is_nested,
    is_serial_within,
)
from howsparse.covariance.bootstrap import (
    BATCH_SIZE,
    MIN_GROUPS,
    ErrorDistribution,
    GroupClusters,
    WildBootstrap,
    build_error_distribution,
)
from howsparse.data import Problem
from howsparse.methods.sequence import Settings
from howsparse.methods.witness._candidates import Candidates
from howsparse.methods.witness._kernel import has_kernel
from howsparse.models import Imputer, estimate_variance_scale
from howsparse.search import create_search, scale_rows
from howsparse.storage import check_memory

_MIN_OPTIONAL_CLUSTERS = 25  # The signs of fewer give no score a z above 5, which costs power.
_MIN_CORRELATION_LENGTH = 4  # A shorter filter adds too little of the earlier errors to cause bias.
_LENGTHS_PER_BLOCK = 2  # The blocks then miss under a fifth of the variance of overlapping sums.
_BLOCK_OFFSET_COUNT = 3  # What one partition misses doubles the level, and the others capture it.


class ErrorStructures:
    """The candidates under each model of the dependence. Those after the first are built on use."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        distribution = build_error_distribution(problem, settings.error_model, settings.seed)
        _check_options(problem, settings)
        self._source, self._settings, imputer = problem, settings, Imputer(problem)
        self.dependence_terms: list[DependenceTerm] = []
        """The dependence that has been allowed for so far."""
        self.notes: tuple[Record, ...] = ()
        self.variance_scale: Floats | None = None
        """Row scales for errors whose variance grows with the mean."""
        if problem.groups is not None and is_constant_within(problem, problem.groups):
            # A random intercept would take all the variance, and with it all the evidence.
            cluster_count = int(problem.groups.max()) + 1
            self.dependence_terms.append(PseudoreplicationTerm(cluster_count, is_declared=True))
            problem = average_clusters(problem, problem.groups)
            self.first = Candidates(
                problem, create_search(problem), distribution, settings, imputer
            )
            return
        search = create_search(problem)
        if settings.model is None and distribution.is_robust:
            self.variance_scale = estimate_variance_scale(problem, search)
        if self.variance_scale is not None:
            self.notes = (VarianceWeighting(),)
            problem = problem.transform_rows(partial(scale_rows, self.variance_scale))
            search = create_search(problem)
        has_background = settings.error_model.has_background
        if declared := fit_declared_dependence(problem, search, has_background):
            self.dependence_terms += declared.terms
            problem, search = declared.problem, declared.search
        self.first = Candidates(problem, search, distribution, settings, imputer)

    def can_certify(self, k: int) -> bool:
        """Whether every null model can be tested: few supports, under one model of dependence."""
        return k == 0 or (self.first.is_enumerable(k) and not self.detected)

    @cached_property
    def detected(self) -> list[Candidates]:
        """The further structures under which a rejection must stand."""
        structures = [
            self._cluster_rows(grouping.codes)
            for grouping in self._source.groupings
            if _is_further_clustering(self._source, grouping.codes)
        ]
        is_averaged = any(isinstance(term, PseudoreplicationTerm) for term in self.dependence_terms)
        if self._settings.error_model.detects_dependence and not is_averaged:
            structures += self._detect_structures()
        return structures

    @property
    def has_background(self) -> bool:
        """Whether some structure has the random effect of all features."""
        if self._settings.error_model.has_background:
            return True
        return bool(self.detected) and any(
            term.keyword == "background" for term in self.dependence_terms
        )

    def _detect_structures(self) -> Iterator[Candidates]:
        first, settings = self.first, self._settings
        if (codes := find_pseudoreplicates(self._source)) is not None:
            self.dependence_terms.append(PseudoreplicationTerm(int(codes.max()) + 1))
            averaged = average_clusters(self._source, codes)
            bootstrap = WildBootstrap(averaged, settings.seed, GroupClusters(codes))
            yield first.replace_problem(averaged, create_search(averaged), bootstrap)
            return
        problem, absorbed = first.problem, first.problem.design.fixed_effects
        if absorbed and problem.groups is None and is_serial_within(problem, first.search):
            self.dependence_terms.append(WithinFixedEffectsTerm())
            yield self._cluster_rows(absorbed.codes)
        detected = detect_dependence(
            problem,
            first.search,
            first.select_nonlinear_terms,
            allows_background=settings.error_model.may_detect_background
            and not settings.error_model.has_background,
        )
        if detected is None:
            return
        self.dependence_terms += detected.terms
        yield first.replace_problem(
            detected.problem, detected.search, self._build_distribution(detected)
        )
        if partitions := _partition_time(detected):
            self.dependence_terms.append(PredeterminedRegressorsTerm())
            yield from (self._cluster_rows(codes, is_exogenous=False) for codes in partitions)

    def _build_distribution(self, detected: Dependence) -> ErrorDistribution:
        """The wild cluster bootstrap also covers what a random intercept misses within clusters."""
        codes, problem = detected.covariance.cluster_codes, detected.problem
        if codes is None or problem.groups is not None or codes.max() + 1 < _MIN_OPTIONAL_CLUSTERS:
            return self.first.distribution
        bootstrap = WildBootstrap(problem, self._settings.seed, GroupClusters(codes))
        bootstrap.has_look_ahead = True
        is_affordable = has_kernel(problem.design, bootstrap.clusters)
        return bootstrap if is_affordable else self.first.distribution

    def _cluster_rows(self, codes: Indices, is_exogenous: bool = True) -> Candidates:
        """The first structure, with a wild cluster bootstrap on ``codes``."""
        bootstrap = WildBootstrap(self.first.problem, self._settings.seed, GroupClusters(codes))
        bootstrap.is_exogenous = is_exogenous
        return self.first.replace_problem(self.first.problem, self.first.search, bootstrap)


def _is_further_clustering(problem: Problem, codes: Indices) -> bool:
    """Whether a grouping has many clusters, and the bootstrap on ``groups`` would split them."""
    assert problem.groups is not None
    return codes.max() + 1 >= _MIN_OPTIONAL_CLUSTERS and not is_nested(codes, problem.groups)


def _partition_time(serial: Dependence) -> list[Indices]:
    """Blocks for a block bootstrap, where predetermined regressors make a GLS filter biased."""
    length, search = serial.covariance.correlation_length, serial.search
    if length < _MIN_CORRELATION_LENGTH:
        return []
    order = infer_row_order(serial.problem)
    terms = search.fit(min(search.selected_size + 2, search.size)).directions
    if not has_predetermined_terms(terms, search.fit(search.selected_size).residual, order, length):
        return []
    n = len(order.rows)
    block_count = max(n // (_LENGTHS_PER_BLOCK * length), MIN_GROUPS)
    return [
        (order.ranks * block_count + offset * n // _BLOCK_OFFSET_COUNT) // n % block_count
        for offset in range(_BLOCK_OFFSET_COUNT)
    ]


def _check_options(problem: Problem, settings: Settings) -> None:
    for option in ("selector", "n_splits", "constants"):
        if getattr(settings, option) is not None:
            raise InputError(
                f"{option} belongs to the paper's tests, and method='witness' has no use for it. "
                "Omit it, or choose another method."
            )
    for option in ("time", "kinship", "coordinates"):
        if getattr(problem, option) is not None and settings.error_model.is_independent:
            raise InputError(
                f"{option} allows dependent rows, but noise and sigma declare independent ones. "
                f"Omit those to use {option}."
            )
    row_count, column_count = problem.design.n_samples, problem.design.n_features
    # The search's working set while it grows, and one batch of replicates with its random numbers.
    bytes_per_row = 16 * min(column_count, 600) + 3 * BATCH_SIZE
    check_memory(row_count * bytes_per_row, f"The test on {row_count:,} rows")
