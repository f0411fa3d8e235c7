"""The text of the records on the dependence between rows."""

from howsparse._wording import format_count
from howsparse.covariance import (
    AutoregressionTerm,
    EffectSource,
    PredeterminedRegressorsTerm,
    PseudoreplicationTerm,
    RandomEffectTerm,
    VarianceWeighting,
    WithinFixedEffectsTerm,
)
from howsparse.data import ResidualisedData
from howsparse.report.records._render import render_advice, render_record

_EFFECT_TEMPLATES = {
    EffectSource.GROUP: "an effect of each {name}",
    EffectSource.TIME: "an effect of each time",
    EffectSource.KINSHIP: "a random effect with the kinship",
    EffectSource.COLUMN: "an effect of each {name}",
    EffectSource.COORDINATES: "spatial correlation",
    EffectSource.COMMON_SHOCKS: "common shocks with different loadings",
    EffectSource.SIMILAR_ROWS: "correlation between rows with similar features",
    EffectSource.SCREENING: "selection bias from screening the features on y",
    EffectSource.BATCHES: "batch effects or trends in the principal components",
    EffectSource.RANDOM_WALK: "a random walk",
    EffectSource.ALL_FEATURES: "a random effect of all features",
    EffectSource.NUISANCE_FEATURES: "small effects of the other features",
    EffectSource.NUISANCE_FEATURES_AND_KINSHIP: (
        "small effects of the other features and the kinship"
    ),
}


@render_record.register
def _render_random_effect(term: RandomEffectTerm) -> str:
    text = _EFFECT_TEMPLATES[term.source].format(name=term.name)
    if term.variance_proportion is None:
        return text
    return f"{text} ({term.variance_proportion:.0%} of the noise)"


@render_record.register
def _render_autoregression(term: AutoregressionTerm) -> str:
    text = "serial correlation"
    if term.period > 1:
        text = f"correlation between rows {term.period} apart"
    if term.is_between_periods:
        text = "serial correlation of the period effects"
    if term.autocorrelation is None:
        return text
    lags = "" if term.lag_count == 1 else f" at the first of {term.lag_count} lags"
    return f"{text} ({term.autocorrelation:.2f}{lags})"


@render_record.register
def _render_within_fixed_effects(term: WithinFixedEffectsTerm) -> str:
    return "dependence within the categories of a covariate"


@render_record.register
def _render_predetermined_regressors(term: PredeterminedRegressorsTerm) -> str:
    return "predetermined regressors, which are correlated with earlier errors"


@render_record.register
def _render_pseudoreplication(term: PseudoreplicationTerm) -> str:
    return f"pseudoreplication, with one value of y for each of {term.cluster_count:,} clusters"


@render_record.register
def _render_variance_weighting(note: VarianceWeighting) -> str:
    return "The error variance grows with the mean of y, so the noisiest rows have lower weights."


@render_record.register
def _render_residualised_data(note: ResidualisedData) -> str:
    return (
        f"X and y look residualised on {format_count(note.covariate_count, 'covariate')}, so the "
        "degrees of freedom were reduced by as many."
    )


@render_advice.register
def _advise_residualised_data(note: ResidualisedData) -> str:
    return f"n_covariates_removed={note.covariate_count} declares this."
