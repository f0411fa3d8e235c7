"""Options that override what is detected from a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from howsparse._checks import check_choice, check_count
from howsparse._errors import InputError

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}


@dataclass(frozen=True, kw_only=True)
class Format:
    """How files are written. Whatever is left out is taken from each file's content.

    Parameters
    ----------
    separator
        Between fields: comma, semicolon, tab, space, bar, or any one character.
    decimal
        The decimal mark: point or comma.
    encoding
        The encoding of text files, such as cp1252 or utf-16.
    header_row
        The line or sheet row that holds the column names, from 1; 0 if there is none.
    sheet
        The sheet of a workbook, the array of an .npz file or Zarr group, or a layer of AnnData.
    na
        Further markers of a missing value, such as -999. Replaces PLINK's codes.
    transpose
        The file has a row for each feature and a column for each sample.

    Examples
    --------
    >>> Format(separator="semicolon", decimal="comma", na=["-999"]).decimal
    'comma'
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    na: Sequence[str] = ()
    transpose: bool = False

    def __post_init__(self) -> None:
        if self.separator not in (None, *SEPARATORS, r"\t") and len(str(self.separator)) != 1:
            raise InputError(
                f"separator must be one character or one of {', '.join(SEPARATORS)}; "
                f"got {self.separator!r}."
            )
        if self.decimal is not None:
            check_choice("decimal", self.decimal, ("point", "comma", ".", ","))
        if self.header_row is not None:
            check_count("header_row", self.header_row)
        given: object = self.na
        markers = [given] if isinstance(given, str | int | float) else self.na
        object.__setattr__(self, "na", tuple(str(marker).strip() for marker in markers))

    @property
    def missing_codes(self) -> list[float]:
        """The entries of ``na`` that are numbers."""
        texts = (marker.replace(",", ".").lower() for marker in self.na)
        return [float(text) for text in texts if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text)]

    def reset_layout(self) -> Format:
        """A copy without the options that apply only to the files of features."""
        return replace(self, transpose=False, sheet=None, header_row=None)
