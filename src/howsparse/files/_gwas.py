"""The results of an association study, as PLINK, METAL, SAIGE and similar programs write them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse.files._bytes import Location
from howsparse.files._detect import detect_file_format
from howsparse.files._format import Format
from howsparse.files._gwas_columns import ID, ColumnRoles, has_role, parse_numbers
from howsparse.files._gwas_text import convert_table, stream_parquet, stream_text, stream_vcf
from howsparse.files._identifiers import find_row_names
from howsparse.files._lookup import find_column, find_columns
from howsparse.files._notes import FileNote
from howsparse.files._open import expand_patterns, open_table
from howsparse.files._scores import choose_score_source, compute_scores
from howsparse.files._table import Table
from howsparse.files._wording import quote_text
from howsparse.genetics import (
    Associations,
    InfoNote,
    NonAdditiveModelNote,
    SampleSizeNote,
    ScoreCountNote,
    UnscoredRowsNote,
    VariantTable,
)
from howsparse.methods.summary import MIN_SAMPLE_SIZE

_MAX_PARSED_BYTES = 2**20
"""Larger files are streamed. Smaller ones get the general reader, which accepts more layouts."""
_MIN_INFO = 0.01
"""An imputation quality of zero, as rounding gives it, becomes this."""


@dataclass(frozen=True, eq=False)
class TextColumns:
    """The columns of one file that may describe associations, in chunks of rows."""

    source: str
    chunks: Iterator[pl.DataFrame]
    score_column: str | None = None
    id_column: str | None = None
    """A column of row names, which serves where none is named as an ID."""
    numeric_columns: tuple[str, ...] = ()
    table: Table | None = None
    """The whole file, unless it is streamed."""


def read_associations(
    path: Location, *, column: str | None = None, format: Format | None = None
) -> Associations:
    """Read the results of a genome-wide association study, a chunk at a time.

    Parameters
    ----------
    path : path
        A table with a row for each variant, or a GWAS-VCF file. A pattern such as "chr*.tsv.gz"
        stands for several files of one study.
    column : str, optional
        The column of z-scores, or the trait of a GWAS-VCF file. By default it is found as in
        `read_summary`.
    format : Format, optional

    Returns
    -------
    Associations
        For `howsparse.sparsity_scan_from_summary`. Its ``notes`` say what was read.
    """
    notes: list[Record] = []

    def generate_chunks() -> Iterator[pl.DataFrame]:
        for each in expand_patterns(path):
            parser = AssociationParser(open_text_columns(each, column, format or Format()))
            yield from (chunk.filter(pl.col("z").is_not_null()) for chunk in parser.parse_chunks())
            notes.append(parser.build_note())

    table = VariantTable(generate_chunks())
    return Associations(str(path), table, tuple(notes))


def open_text_columns(location: Location, column: str | None, options: Format) -> TextColumns:
    """Choose between streaming a file and parsing it at once."""
    path, file_format = Path(location).expanduser(), detect_file_format(location)
    if file_format == "vcf":
        return TextColumns(str(path), stream_vcf(path, column, options))
    is_large = path.is_file() and path.stat().st_size > _MAX_PARSED_BYTES and not options.transpose
    if is_large and file_format in ("text", "parquet"):
        stream = stream_text if file_format == "text" else stream_parquet
        chunks = stream(path, column, options)
        first = next(chunks, pl.DataFrame())
        # A long list of z-scores without a header has no columns with a role.
        if first.width:
            if column is not None and column not in first.columns:
                raise InputError(f"{path} has no column {quote_text(column)}, which column= names.")
            return TextColumns(str(path), chain([first], chunks), column)
    table = open_table(location, options)
    table = table.samples or table
    labels = (
        [] if table.is_matrix else [j for j, name in enumerate(table.names) if has_role(name, ID)]
    )
    labels += find_row_names(table)
    numeric = [j for j in np.flatnonzero(~table.find_text_columns()).tolist() if j not in labels]
    if column is not None:
        numeric = find_column(table, column) or [
            j for _, j in find_columns([table], column, "column")
        ]
    used = [j for j, name in enumerate(table.names) if has_role(name)]
    frame = convert_table(table, sorted({*used, *labels[:1], *numeric}))
    id_column = table.names[labels[0]] if labels else None
    if id_column == "" and frame[id_column].str.contains(r"^\d+$").all():
        id_column = None  # pandas and R number the rows of a table without row names.
    names = tuple(table.names[j] for j in numeric)
    return TextColumns(table.source, iter([frame]), column and names[0], id_column, names, table)


class AssociationParser:
    """Converts text columns to those of `Associations`. The first chunk settles their roles."""

    def __init__(self, columns: TextColumns) -> None:
        self._columns = columns
        self._first = first = next(columns.chunks)
        self._model = ColumnRoles(first, None).find_genetic_model()
        roles = ColumnRoles(first.filter(self._select_variants()), columns.score_column)
        self._source, self._rejected = choose_score_source(
            roles, columns.score_column, list(columns.numeric_columns), columns.source
        )
        is_matrix = columns.table is not None and columns.table.is_matrix
        self.id_column = next(iter([] if is_matrix else roles.find_columns(ID)), columns.id_column)
        self.lists_variants = roles.lists_variants(self.id_column)
        self._expressions = roles.build_variant_expressions(self.id_column)
        self._size_columns, self._info = roles.find_sample_size_columns(), roles.find_info_column()
        self._sizes: list[np.ndarray] = []
        self._row_count = self._score_count = 0

    def parse_chunks(self) -> Iterator[pl.DataFrame]:
        """Every variant that the file lists, with a null z-score where it has none."""
        missing = pl.lit(None, pl.Float32)
        size = sum(map(parse_numbers, self._size_columns)) if self._size_columns else missing
        info = parse_numbers(self._info).clip(_MIN_INFO, 1) if self._info else missing
        for chunk in chain([self._first], self._columns.chunks):
            self._check_numbers(chunk)
            self._row_count += len(chunk)
            variants = chunk.filter(self._select_variants())
            z = pl.Series(compute_scores(variants, self._source), nan_to_null=True)
            parsed = variants.select(
                **self._expressions,
                z=z,
                n_samples=pl.when(size >= MIN_SAMPLE_SIZE).then(size).cast(pl.Float32),
                info=info.cast(pl.Float32),
            )
            self._sizes.append(parsed["n_samples"].filter(z.is_not_null()).drop_nulls().to_numpy())
            self._score_count += z.count()
            yield parsed
        if not self._score_count:
            raise InputError(f"{self._columns.source} has no z-score in any row.")

    def build_note(self) -> FileNote:
        """What `parse_chunks` read."""
        table = self._columns.table
        source = self._source if table is None or table.named else None
        rejected = self._rejected and replace(self._rejected, pvalue=None)
        details: list[Record] = [ScoreCountNote(self._score_count, source, rejected)]
        if self._row_count > self._score_count:
            details.append(UnscoredRowsNote(self._row_count - self._score_count))
        if self._model not in (None, "ADD"):
            details.append(NonAdditiveModelNote(str(self._model)))
        if len(sizes := np.concatenate(self._sizes)):
            quantiles = (
                round(float(size)) for size in (np.median(sizes), sizes.min(), sizes.max())
            )
            details.append(SampleSizeNote(tuple(self._size_columns), *quantiles))
        if self._info:
            details.append(InfoNote(self._info))
        return FileNote(self._columns.source, (*details, *(table.notes if table else ())))

    def _select_variants(self) -> pl.Expr:
        return pl.col("TEST") == self._model if self._model else pl.lit(True)

    def _check_numbers(self, chunk: pl.DataFrame) -> None:
        """Raise `InputError` for text in a column behind the z-scores."""
        source, table = self._source, self._columns.table
        for name in filter(None, (source.score, source.effect, source.standard_error)):
            text = chunk[name]
            rows = (text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()).arg_true()
            if len(rows):
                row, entry = self._row_count + rows[0], text[rows[0]]
                location = table.locate_row(row) if table else f"row {row + 1:,}"
                problem = (
                    f"has {quote_text(entry)} in the column {quote_text(name)}, which is not a "
                    f"number. Correct it, or declare it missing with na={quote_text(entry)}."
                )
                raise InputError(
                    f"{self._columns.source}, {location} "
                    f"{'repeats the header. Delete it.' if entry == name else problem}"
                )
