"""Decompression, decoding, and the errors of both."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import charset_normalizer
from xopen import xopen

from howsparse._errors import HowsparseError, InputError
from howsparse.files._wording import list_names
from howsparse.storage import check_memory

Location = str | os.PathLike[str]

_ZIP_SIGNATURE = b"PK\x03\x04"
_BGZF_HEADER = re.compile(rb"(?s)\x1f\x8b\x08\x04.{8}BC")
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
# Tables of measurements compress 2 to 10 times, and genotypes or sparse counts up to about 100.
_MAX_EXPANSION, _UNCHECKED_BYTES = 200, 2**27
# In order of preference. A table holds too few words to rank them, or further code pages, by
# language. UTF-16 and UTF-32 need a byte order mark. Latin-1 accepts any byte.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


@contextmanager
def translate_errors(source: object) -> Iterator[None]:
    """Raise the errors of a parser or codec, which each has its own, as an `InputError`."""
    try:
        yield
    except HowsparseError, MemoryError, ImportError:
        raise
    except FileNotFoundError:
        raise InputError(f"{source} does not exist.") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{source} cannot be read: {error.strerror}.") from error
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{source} is damaged or truncated: {reason}.") from error


def open_decompressed(file: BinaryIO) -> BinaryIO:
    """The content of a seekable file. The compression is recognised whatever the file's name."""
    return xopen(file, "rb", threads=0)


def is_gzip(content: bytes) -> bool:
    """Whether the content is compressed with gzip or BGZF."""
    return content.startswith(b"\x1f\x8b")


def iter_decompressed(file: BinaryIO, source: str) -> Iterator[bytes]:
    """The content of a compressed file in chunks, checked for truncation and expansion."""
    file.seek(0)
    if _BGZF_HEADER.match(file.read(16)):
        file.seek(-len(_BGZF_END), os.SEEK_END)
        if file.read() != _BGZF_END:
            raise EOFError("it lacks BGZF's end-of-file block")
    file.seek(0)
    stream, size = open_decompressed(file), 0
    while chunk := stream.read(2**24):
        size += len(chunk)
        check_expansion(size, file.tell(), source)
        yield chunk


def iter_line_blocks(file: BinaryIO, source: str) -> Iterator[bytes]:
    """Like `iter_decompressed`, but each chunk ends with a whole line."""
    partial = b""
    for chunk in iter_decompressed(file, source):
        lines, newline, partial = (partial + chunk).rpartition(b"\n")
        yield lines + newline
    yield partial


def decompress_file(content: bytes, source: str) -> bytes:
    """The content of a compressed file, or of a zip archive of one file. Others pass unchanged."""
    file, chunks = io.BytesIO(content), list[bytes]()
    with translate_errors(source):
        if content.startswith(_ZIP_SIGNATURE):
            archive = zipfile.ZipFile(file)
            check_archive(archive, source)
            names = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
            if len(names) > 1 and not {"[Content_Types].xml", "mimetype"} & set(names):
                raise InputError(f"{source} is an archive of {list_names(names)}. Unpack it first.")
            return archive.read(names[0]) if len(names) == 1 else content
        if open_decompressed(file) is file:
            return content
        for chunk in iter_decompressed(file, source):
            chunks.append(chunk)
            check_table_memory(sum(map(len, chunks)), source)
    return b"".join(chunks)


def check_archive(archive: zipfile.ZipFile, source: str) -> None:
    """Raise if the members of a zip archive are too large to read."""
    size = sum(member.file_size for member in archive.filelist)
    check_expansion(size, sum(member.compress_size for member in archive.filelist), source)
    check_table_memory(size, source)


def check_expansion(size: int, compressed_size: int, source: str) -> None:
    """Raise if a file expands out of all proportion to its size."""
    if size > max(_UNCHECKED_BYTES, _MAX_EXPANSION * compressed_size):
        raise InputError(
            f"{source} expands to over {_UNCHECKED_BYTES >> 20} MiB and over {_MAX_EXPANSION} "
            "times its size, which is the limit. If you trust it, save it without compression."
        )


def check_table_memory(size: int, source: str) -> None:
    """Raise if ``size`` bytes, their text, its lines and the numbers do not fit in memory."""
    check_memory(4 * size, f"Reading {source}")


def decode_text(content: bytes, source: str, encoding: str | None) -> tuple[str, str]:
    """The text without a byte order mark, and its encoding."""
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{source} cannot be read with {encoding=}: {error}.") from None
    # A table of numbers is mostly punctuation, which the default threshold takes for noise.
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1e9)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding))
    return str(match).removeprefix("\ufeff"), match.encoding
