"""The format of a file, from its first bytes."""

import io
import re
from pathlib import Path

from howsparse._errors import InputError
from howsparse.files._bytes import Location, open_decompressed, translate_errors

_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04.{26}[^\0]{1,200}\.npy",
    "hdf5": rb"\x89HDF",
    "vcf": rb"##fileformat=VCF|BCF\x02",
    "bed": rb"l\x1b\x01",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "feather": rb"ARROW1\0",
    "dta": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "por": rb".{456,468}SPSSPORT",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "mtx": rb"%%MatrixMarket",
    "arff": rb"(?i:(?:\s*+%[^\n]*+)*+\s*@relation\s)",
}
# Each pattern is matched against the file's name, a line break and its first bytes.
_UNSUPPORTED = {
    rb"\.bgen\n|\n.{16}bgen": "a BGEN file. Convert it: plink2 --bgen FILE ref-first --make-pgen",
    rb"\.t?ped(\.gz)?\n": "a file of pairs of alleles. Convert it with plink --make-bed",
    rb"\nl\x1b": "PLINK genotypes, where a table of text or a whole file set is expected",
    rb"\.(ld\.bin|bcor)(\.gz)?\n": "a binary matrix. Save it as text (plink --r square) or as .npy",
    rb"\n(RDX\d\n|X\n\0\0)": "an R data file. In R, save the table with write.csv",
    rb"\nMATLAB \d": "a MATLAB file. In MATLAB, save the table with writetable",
    rb"\n.{257}ustar": "a tar archive. Unpack it first",
    rb"\nSQLite format": "an SQLite database. Export the table as CSV or Parquet",
    rb"\n%PDF": "a PDF file. Save the table as CSV",
    rb"\n\s*<(?i:!doctype|html|table|\?xml)": "HTML or XML. Save the table as CSV or xlsx",
    rb'\n\s*(\{\s*"|\[\s*[\[{])': "JSON. Save the table as CSV or Parquet",
    rb"\n\0?([\t -~]\0){4}": "UTF-16 without a BOM. Pass encoding='utf-16-le' or 'utf-16-be'",
    rb"\n(?!\xff\xfe|\xfe\xff).*([\1-\6\x0e-\x19]|\0{4}[^\0])": (
        "a binary file of unknown format. Save it as CSV, Parquet, xlsx, .npy or Zarr"
    ),
}
_HEAD_BYTES = 2**16
"""Enough for the comments that precede an ARFF header."""


def detect_format(content: bytes) -> str:
    """A key of the signatures, or "text"."""
    head = content[:_HEAD_BYTES]
    return next((k for k, pattern in _SIGNATURES.items() if re.match(pattern, head, re.S)), "text")


def detect_file_format(path: Location) -> str:
    """The format of a regular file, which may be compressed. Anything else is taken for text."""
    if not Path(path).expanduser().is_file():
        return "text"
    with translate_errors(path), Path(path).expanduser().open("rb") as file:
        # One MiB holds the first block of any compressed format.
        return detect_format(open_decompressed(io.BytesIO(file.read(2**20))).read(_HEAD_BYTES))


def check_is_text(content: bytes, source: str) -> None:
    """Raise for a format that is not read, with its name and the way to convert it."""
    subject = source.encode(errors="replace") + b"\n" + content[:1024]
    for pattern, advice in _UNSUPPORTED.items():
        if re.match(rb"[^\n]*(?s:%b)" % pattern, subject):
            raise InputError(f"{source} is {advice}.")
