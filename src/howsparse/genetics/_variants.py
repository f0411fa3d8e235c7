"""The position and alleles of each variant."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from howsparse._types import Indices
from howsparse.storage import name_variants, normalise_chromosome


@dataclass(frozen=True, eq=False)
class Variants:
    """The genomic position and the alleles of each feature.

    Attributes
    ----------
    ids : array of str
        As in the file, where they may be duplicated or be ".".
    chromosome : array of str
        Without "chr". PLINK's 23, 24, 25 and 26 stay numbers, since species differ.
    position : array of int
        In base pairs, from 1.
    counted, other : array of str
        The allele whose copies are counted, and the other one.
    """

    ids: Any
    chromosome: Any
    position: Indices
    counted: Any
    other: Any

    @classmethod
    def from_columns(
        cls, ids: Any, chromosome: Any, position: Any, counted: Any, other: Any
    ) -> Self:
        """Build from the columns of a variant file."""
        names = list(map(normalise_chromosome, chromosome))
        ids, chromosome, counted, other = (
            np.array(list(map(str, texts)), object) for texts in (ids, names, counted, other)
        )
        return cls(ids, chromosome, np.asarray(position, np.intp), counted, other)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate ``parts``."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, index: Indices) -> Self:
        """The variants at ``index``."""
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def names(self) -> list[str]:
        """Unique names: the ID, or chromosome:position:alleles if it is missing or duplicated."""
        return name_variants(self.ids, self.chromosome, self.position, self.counted, self.other)
