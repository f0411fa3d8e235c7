"""PLINK's conventions: the names of variants, and the codes for a missing value."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from howsparse._types import Floats


def name_variants(
    ids: Any, chromosomes: Any, positions: Any, counted: Any, other: Any
) -> list[str]:
    """Distinct names: the ID, or chromosome:position:alleles where it is absent or shared."""
    names = list(map(str, ids))
    occurrences = Counter(names)
    for j, name in enumerate(names):
        if occurrences[name] > 1 or name == ".":
            names[j] = (
                f"{normalise_chromosome(chromosomes[j])}:{positions[j]}:{counted[j]}:{other[j]}"
            )
    return deduplicate_names(names)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """The names, with "#2", "#3" and so on after each repeat."""
    uses: Counter[str] = Counter()
    distinct = []
    for name in names:
        uses[name] += 1
        distinct.append(name if uses[name] == 1 else f"{name}#{uses[name]}")
    return distinct


def find_missing_codes(
    values: Floats, *, is_response: bool = False, is_sex: bool = False
) -> list[int]:
    """The numbers in a column that PLINK takes for missing.

    These are −9, and 0 where 1 and 2 stand for control and case, or for male and female.
    """
    present = set(np.unique(values[~np.isnan(values)]).tolist())
    is_coded = 2 in present and present <= {-9, 0, 1, 2}
    codes = [-9, 0] if is_coded and (is_sex or (is_response and 1 in present)) else [-9]
    return [code for code in codes if code in present]


def normalise_chromosome(chromosome: Any) -> str:
    """A chromosome's name without "chr"."""
    name = f"{chromosome:.15g}" if isinstance(chromosome, float) else str(chromosome)
    return name[3:] if name[:3].lower() == "chr" else name
