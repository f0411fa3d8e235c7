"""The file to which a scan appends its finished regions, and from which it resumes.

The format is JSON Lines: a header with the fingerprint of the inputs, then one line for each
region. Such a line has readable fields, and the complete `Region` as a base64-encoded pickle.
"""

import base64
import dataclasses
import io
import json
import os
import pickle
import zlib
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

import howsparse
from howsparse._errors import HowsparseError, InputError
from howsparse.analyses.scan._result import Region

_KIND = "howsparse scan checkpoint"
_READABLE_FIELDS = ("chromosome", "start", "end", "lower", "pvalue", "error")
_NUMPY_CONSTRUCTORS = {"dtype", "ndarray", "scalar", "_frombuffer", "_reconstruct"}
_VALUE_MODULES = {"datetime", "decimal", "fractions", "uuid"}
"""Their classes occur as labels of features and regions."""


class Checkpoint:
    """Opening reads the finished ``regions``, and leaves a file of another scan unchanged."""

    def __init__(self, path: str | os.PathLike[str], fingerprint: str) -> None:
        self._path = Path(path)
        self._header = {"kind": _KIND, "version": howsparse.__version__, "inputs": fingerprint}
        self.regions: list[Region] = []
        self._valid_size = 0
        if self._path.exists():
            self._read_regions()
        # An unwritable path must fail before any region is computed.
        self._path.touch()

    def append_regions(self, regions: Iterable[Region]) -> None:
        """Write ``regions`` through to the disk."""
        entries = [*[self._header] * (not self._valid_size), *map(_encode_region, regions)]
        content = "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()
        with self._path.open("r+b") as stream:
            # A process that was killed during a write leaves an incomplete last line.
            stream.seek(self._valid_size)
            stream.truncate()
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        self._valid_size += len(content)

    def _read_regions(self) -> None:
        expected = f"{json.dumps(self._header)}\n".encode()
        with self._path.open("rb") as stream:
            header = stream.readline(2 * len(expected))
            if not expected.startswith(header):
                reason = "is not the checkpoint of a scan"
                if _KIND.encode() in header:
                    reason = "was written with other data, other options or another version"
                raise InputError(
                    f"The checkpoint {self._path} {reason}, so the scan cannot resume from it. "
                    "To start again, delete the file or choose another path."
                )
            self._valid_size = len(header) * (header == expected)
            for line_number, line in enumerate(stream, 2):
                if line.endswith(b"\n"):
                    self.regions.append(_decode_region(line, f"{self._path}, line {line_number}"))
                    self._valid_size += len(line)


class _ResultUnpickler(pickle.Unpickler):
    """Loads only the types that results contain, so that a checkpoint cannot execute code."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if (module, name) == ("builtins", "range"):
            return range
        if package == np.__name__ and name in _NUMPY_CONSTRUCTORS:
            return super().find_class(module, name)
        if package in {howsparse.__name__, *_VALUE_MODULES} and name.isidentifier():
            member = super().find_class(module, name)
            if (
                isinstance(member, type)
                and member.__module__ == module
                and (
                    package in _VALUE_MODULES
                    or dataclasses.is_dataclass(member)
                    or issubclass(member, HowsparseError | Enum | tuple)
                )
            ):
                return member
        raise pickle.UnpicklingError(f"{module}.{name} is not a result type")


def _encode_region(region: Region) -> dict[str, Any]:
    state = base64.b64encode(zlib.compress(pickle.dumps(region))).decode()
    fields = {field: getattr(region, field) for field in _READABLE_FIELDS}
    return {"region": str(region.name), **fields, "state": state}


def _decode_region(line: bytes, location: str) -> Region:
    try:
        state = zlib.decompress(base64.b64decode(json.loads(line)["state"]))
        region: Region = _ResultUnpickler(io.BytesIO(state)).load()
    except (ValueError, KeyError, TypeError, zlib.error, pickle.UnpicklingError) as error:
        raise InputError(
            f"The checkpoint {location} cannot be decoded: {error}. Delete that line, and its "
            "region is computed again."
        ) from None
    return region
