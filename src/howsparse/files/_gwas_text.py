"""Association results as chunks of text columns, so that large files need little memory."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse.data import MISSING_LABELS
from howsparse.files._bytes import iter_line_blocks, translate_errors
from howsparse.files._format import SEPARATORS, Format
from howsparse.files._gwas_columns import has_role
from howsparse.files._table import Table
from howsparse.files._wording import list_names

_PARQUET_CHUNK_ROWS = 200_000
_VCF_SITE_COLUMNS = ["CHROM", "POS", "ID", "REF", "ALT"]
_VCF_FIELDS = {"ES": "ES", "SE": "SE", "LP": "LP", "EZ": "Z", "SS": "N", "SI": "INFO"}
"""The keys of GWAS-VCF, and the column that each becomes."""
_VCF_FIXED_COLUMN_COUNT = 9


def convert_table(table: Table, columns: list[int]) -> pl.DataFrame:
    """Columns of a parsed table as text. Numbers keep their digits where they have one spelling."""
    converted: dict[str, pl.Series] = {}
    for j in columns:
        text, numbers = pl.Series(table.read_labels(j), dtype=pl.String), table.read_raw_numbers(j)
        parsed = text.cast(pl.Float64, strict=False).to_numpy()
        # A decimal comma, or a code that was declared missing, parses to another value.
        is_respelled = ~(np.isnan(numbers) & np.isnan(parsed)) & ~np.isclose(
            parsed, numbers, 1e-6, 0
        )
        respelled = pl.Series(numbers, nan_to_null=True).cast(pl.String)
        converted.setdefault(table.names[j], respelled.zip_with(pl.Series(is_respelled), text))
    return _mark_missing(pl.DataFrame(converted), Format())


def stream_parquet(path: Path, column: str | None, options: Format) -> Iterator[pl.DataFrame]:
    """The columns of a Parquet file that have a role, and ``column``."""
    with translate_errors(path):
        table = pl.scan_parquet(path, glob=False)
        names = [name for name in table.collect_schema() if has_role(name) or name == column]
        for start in range(0, table.select(pl.len()).collect().item(), _PARQUET_CHUNK_ROWS):
            chunk = table.select(names).slice(start, _PARQUET_CHUNK_ROWS).collect()
            yield _mark_missing(chunk.cast(pl.String), options)


def stream_text(path: Path, column: str | None, options: Format) -> Iterator[pl.DataFrame]:
    """The columns of a delimited file that have a role, and ``column``. It must have a header."""
    with translate_errors(path):
        header, blocks = _split_header(path, options)
        default = next((mark for mark in "\t,;" if mark in header), " ")
        given = options.separator or default
        separator = SEPARATORS.get(given, given.replace(r"\t", "\t"))
        fields = header.split(None if separator == " " else separator)
        names = [field.strip().strip('"') for field in fields]
        used = [j for j, name in enumerate(names) if has_role(name) or name == column]
        for block in blocks if used else ():
            frame = _parse_block(block, separator, names, used)
            if separator == ";" or options.decimal in ("comma", ","):
                frame = frame.select(pl.all().str.replace(r"^(-?\d+),(\d)", "${1}.${2}"))
            yield _mark_missing(frame, options)


def stream_vcf(path: Path, trait: str | None, options: Format) -> Iterator[pl.DataFrame]:
    """A GWAS-VCF file, which has a column for each trait in place of the samples."""
    with translate_errors(path):
        header, blocks = _split_header(path, options)
        names = header.split("\t")
        traits = names[_VCF_FIXED_COLUMN_COUNT:]
        if not traits:
            raise InputError(f"{path} is no GWAS-VCF as text, with a column for each trait.")
        if (trait is None and len(traits) > 1) or trait not in (None, *traits):
            raise InputError(
                f"{path} has the columns {list_names(traits)}. Name one trait with column=."
            )
        used = [
            *range(len(_VCF_SITE_COLUMNS)),
            _VCF_FIXED_COLUMN_COUNT - 1,
            names.index(trait or traits[0]),
        ]
        for block in blocks:
            frame = _parse_block(block, "\t", names, used)
            formats, values = frame[:, -2], frame[:, -1].str.split(":")
            keys = {each: each.split(":") for each in formats.unique().drop_nulls()}
            if not any({"ES", "EZ"} & set(each) for each in keys.values()):
                raise InputError(f"{path} is no GWAS-VCF: its FORMAT has neither ES nor EZ.")
            fields = {}
            for key, name in _VCF_FIELDS.items():
                slots = {each: [*own, key].index(key) for each, own in keys.items()}
                index = formats.replace_strict(slots, default=None, return_dtype=pl.Int64)
                fields[name] = values.list.get(index, null_on_oob=True)
            yield _mark_missing(frame[:, : len(_VCF_SITE_COLUMNS)].with_columns(**fields), options)


def _split_header(path: Path, options: Format) -> tuple[str, Iterator[bytes]]:
    """The header, which may be written as a comment, and the following lines in blocks."""
    blocks, header, number = _iterate_blocks(path), b"", 0
    for block in blocks:
        stream = io.BytesIO(block)
        for line in stream:
            number += 1
            text = line.removeprefix(b"\xef\xbb\xbf").rstrip()
            if number < (options.header_row or 0) or not text or text.startswith(b"##"):
                continue
            if text.startswith(b"#") and not options.header_row:
                header = text.lstrip(b"# ")
                continue
            is_header = not re.search(rb"[\s,;|]-?\d+(\.\d+)?[\s,;|]", text)
            header, rest = (text, b"") if is_header or not header else (header, line)
            body = filter(bytes.strip, chain([rest + stream.read()], blocks))
            return header.decode(options.encoding or "utf-8", "replace"), body
    raise InputError(f"{path} lists no variant.")


def _iterate_blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter_line_blocks(file, str(path))


def _parse_block(block: bytes, separator: str, names: list[str], used: list[int]) -> pl.DataFrame:
    if separator == " ":
        # PLINK 1 pads its columns with spaces.
        codes = np.frombuffer(b"\n" + block.replace(b"\t", b" "), np.uint8)
        block = codes[1:][(codes[1:] != ord(" ")) | (codes[:-1] > ord(" "))].tobytes()
    first = {names[j]: j for j in reversed(used)}
    frame = pl.read_csv(
        separator.join(map(str, range(len(names)))).encode() + b"\n" + block,
        separator=separator,
        columns=sorted(first.values()),
        infer_schema=False,
        encoding="utf8-lossy",
        truncate_ragged_lines=separator == " ",
    )
    return frame.rename(lambda index: names[int(index)])


def _mark_missing(frame: pl.DataFrame, options: Format) -> pl.DataFrame:
    spellings = {"NaN", "-nan", *options.na, *MISSING_LABELS, *map(str.upper, MISSING_LABELS)}
    return frame.select(pl.when(~pl.all().is_in(list(spellings))).then(pl.all()))
