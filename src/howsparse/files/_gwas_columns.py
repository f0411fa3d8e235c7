"""The roles of the columns in a table of associations, from their names."""

import re
from collections.abc import Sequence

import polars as pl

ID = r"snp(_?id)?|rs(_?ids?)?|id|marker(_?(name|id))?|variant(_?id)?|feature|name|term"
SCORE = r"([zt]|z_or_[ft])([ ._-]?(scores?|stat(istic)?s?|values?))?|stat(istic)?"
EFFECT = r"b|beta|effect(_?size)?|es|estimate|coef|log[ ._(]?o(r|dds)\)?"
ODDS_RATIO = r"or|odds[ ._]?ratio|hr|hazard[ ._]?ratio"
STANDARD_ERROR = r"se|se_?beta|beta_se|std\.?[ ._]?err(or)?|standard[ ._]error|log\(?or\)?_se"
PVALUE = r"p([ ._-]?val(ue)?)?|p_(wald|bolt_lmm)|pr\(>\|[zt]\|\)"
LOG_PVALUE = r"(neg_?|m|-)?log_?(10)?_?\(?p(_?val(ue)?)?\)?|lp"
_SAMPLE_SIZE = (
    r"n|nmiss|obs_ct|n_?(tot(al)?|samples?|obs|analy[sz]ed|complete_samples)|total_?n"
    r"|(total_?)?sample_?size"
)
_CASES, _CONTROLS = r"n_?cas(es?)?", r"n_?(con(trols?)?|ctrls?)"
_EFFECTIVE_SIZE = r"n_?eff(ective)?"
_INFO = r"info(_?score)?|imp(utation)?_?(info|quality)|mach_r2|rsq"
_CHROMOSOME = r"#?chr(om(osome)?)?(_?name)?"
_POSITION = r"(gen)?pos(ition)?(_?b?\d+)?|bp|ps|base_pair_location"
_EFFECT_ALLELE = r"effect[ ._]?allele|ea|tested[ ._]?allele|coded[ ._]?allele"
_ALLELES = (
    _EFFECT_ALLELE,
    r"a1|allele[ ._]?1",
    r"other[ ._]?allele|non[ ._]?effect[ ._]?allele|nea|oa|omitted|a[02x]|allele[ ._]?[02]",
    r"alt1?",
    r"ref",
)
"""The first that is present is the allele of the effect."""
_POSITION_IN_ID = r"(?i)^(?:chr)?(\d\d?|[XY]|MT?)[:_](\d{3,})(?:[:_].*)?$"
_GENETIC_MODELS = ("ADD", "DOM", "REC", "HOM", "HET")
_HARMONISED_PREFIX = "hm_"
_KNOWN = "|".join(
    [
        *(ID, SCORE, EFFECT, ODDS_RATIO, STANDARD_ERROR, PVALUE, LOG_PVALUE, _SAMPLE_SIZE),
        *(_CASES, _CONTROLS, _EFFECTIVE_SIZE, _INFO, _CHROMOSOME, _POSITION, *_ALLELES),
        *("test", "weight", "direction", "a[cf]_allele2"),
    ]
)


def has_role(name: str, pattern: str = _KNOWN) -> bool:
    """Whether a column's name matches, in any letter case and with or without the prefix hm_."""
    return bool(re.fullmatch(f"({_HARMONISED_PREFIX})?({pattern})", name, re.IGNORECASE))


def parse_numbers(name: str) -> pl.Expr:
    """A column of text as finite numbers, with null for anything else."""
    numbers = pl.col(name).cast(pl.Float64, strict=False)
    return pl.when(numbers.is_finite()).then(numbers)


class ColumnRoles:
    """Finds columns in ``sample``, the first rows of a table, which are all text.

    The GWAS Catalog adds harmonised columns with the prefix hm_. Their effects belong to their own
    alleles, so either these or the original columns give both.
    """

    def __init__(self, sample: pl.DataFrame, score_column: str | None) -> None:
        self.sample = sample
        filled = [name for name in sample.columns if sample[name].null_count() < len(sample)]
        harmonised = [name for name in filled if name.lower().startswith(_HARMONISED_PREFIX)]
        original = [name for name in filled if name not in harmonised]
        signed = f"{SCORE}|{EFFECT}|{ODDS_RATIO}"
        is_harmonised = any(has_role(name, signed) for name in harmonised)
        if score_column is not None and not has_role(score_column, f"{PVALUE}|{LOG_PVALUE}"):
            is_harmonised = score_column in harmonised
        preferred, other = (harmonised, original) if is_harmonised else (original, harmonised)
        allele_specific = "|".join([signed, *_ALLELES])
        self._names = preferred + [name for name in other if not has_role(name, allele_specific)]

    def find_columns(self, pattern: str) -> list[str]:
        return [name for name in self._names if has_role(name, pattern)]

    def find_numeric_column(self, pattern: str) -> str | None:
        """The first matching column that holds a number."""
        names = self.find_columns(pattern)
        return next((n for n in names if self.sample.select(parse_numbers(n).count()).item()), None)

    def find_sample_size_columns(self) -> list[str]:
        """The columns whose sum is each variant's sample size."""
        # METAL's weight is the sample size where it combines z-scores.
        weight = "weight" if self.find_columns("zscore") else _SAMPLE_SIZE
        for patterns in ([_SAMPLE_SIZE], [_CASES, _CONTROLS], [_EFFECTIVE_SIZE], [weight]):
            names = [name for name in map(self.find_numeric_column, patterns) if name]
            if len(names) == len(patterns):
                return names
        return []

    def find_info_column(self) -> str | None:
        return self.find_numeric_column(_INFO)

    def find_genetic_model(self) -> str | None:
        """The value of PLINK's column TEST for the variants. Its other rows test covariates."""
        tests = self.sample["TEST"].unique() if "TEST" in self._names else ()
        return next((model for model in _GENETIC_MODELS if model in tests), None)

    def lists_variants(self, id_column: str | None) -> bool:
        """Whether the rows have positions or alleles."""
        has_columns = bool(self.find_columns("|".join([_POSITION, *_ALLELES])))
        ids = self.sample[id_column] if id_column is not None else None
        return has_columns or (ids is not None and bool(ids.str.contains(_POSITION_IN_ID).all()))

    def build_variant_expressions(self, id_column: str | None) -> dict[str, pl.Expr]:
        """The columns of a `VariantTable`, and ``counts_reference``."""
        unknown = pl.lit(None, pl.String)
        identifier = pl.col(id_column) if id_column is not None else unknown
        chromosome, position = (
            identifier.str.extract(_POSITION_IN_ID, 1),
            identifier.str.extract(_POSITION_IN_ID, 2),
        )
        chromosome = next(map(pl.col, self.find_columns(_CHROMOSOME)), chromosome)
        position = next(map(pl.col, self.find_columns(_POSITION)), position)
        # SAIGE's effect belongs to Allele2, whose frequency it reports.
        patterns: Sequence[str] = ["allele2"] * bool(self.find_columns("a[cf]_allele2"))
        names = [name for pattern in (*patterns, *_ALLELES) for name in self.find_columns(pattern)]
        counted, *others = [pl.col(name).str.to_uppercase() for name in names] or [unknown]
        other = pl.coalesce([*(pl.when(each != counted).then(each) for each in others), unknown])
        reference = next(map(pl.col, self.find_columns("ref")), unknown).str.to_uppercase()
        return {
            "id": identifier.fill_null("."),
            "chromosome": chromosome.str.replace("(?i)^chr", "").fill_null("."),
            "position": position.cast(pl.Float64, strict=False)
            .cast(pl.Int64, strict=False)
            .fill_null(0),
            "counted": counted.fill_null("."),
            "other": other.fill_null("."),
            "counts_reference": counted == reference,
        }
