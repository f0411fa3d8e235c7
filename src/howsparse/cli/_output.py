"""Where results go."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from howsparse._errors import InputError
from howsparse.cli import _groups
from howsparse.cli._messages import spell_as_options
from howsparse.cli._terminal import log_line
from howsparse.files import input_files
from howsparse.report import format_delimited, write_atomically

_SEPARATORS = {".tsv": "\t", ".csv": ","}
_UNSUPPORTED_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".feather",
    ".html",
    ".pdf",
    ".gz",
    ".zip",
)


@Parameter(name="*", group=_groups.OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Output:
    """The format and the destination of the result.

    Parameters
    ----------
    json
        Print JSON.
    output
        Write to this file instead; as JSON or a table if its name ends in .json, .tsv or .csv.
    overwrite
        Replace existing files other than the named outputs: saved data, and numbered reports.
    quiet
        Show no progress, and do not say what was read.
    """

    json: bool = False
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    overwrite: bool = False
    quiet: Annotated[bool, Parameter(alias="-q")] = False

    def __post_init__(self) -> None:
        if self.output is not None and self.output.suffix.lower() in _UNSUPPORTED_SUFFIXES:
            raise InputError(
                f"--output writes text, .json, .tsv or .csv, but not {self.output.suffix}. For a "
                "page, pass --report."
            )

    @property
    def is_json(self) -> bool:
        return self.json or (self.output is not None and self.output.suffix.lower() == ".json")

    def check_new_files(self, paths: Iterable[Path | None]) -> None:
        """Raise if a file exists that the user did not name as the output of an analysis."""
        for path in () if self.overwrite else paths:
            if path is not None and path.is_file():
                raise InputError(f"{path} exists. Choose another path, or pass --overwrite.")

    def log_input_notes(self, notes: Iterable[str]) -> None:
        """Log what was read from each file."""
        for note in () if self.quiet else notes:
            log_line(f"Read {spell_as_options(note)}")

    def write_result(
        self,
        text: str,
        content: Mapping[str, Any],
        files: Mapping[Path, str] | None = None,
        rows: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Print or write the answer. Nothing is written until all of it has been computed.

        A table has ``rows``; by default one for each point of a curve, or for the whole content.
        """
        answer = text
        if self.is_json:
            answer = json.dumps(content, indent=2, allow_nan=False)
        elif self.output is not None and (separator := _SEPARATORS.get(self.output.suffix.lower())):
            answer = format_delimited(rows or content.get("points") or [content], separator)
        for path, page in (files or {}).items():
            write_atomically(path, page)
        if self.output is None:
            print(answer)
        else:
            write_atomically(self.output, answer + "\n")


def check_outputs(outputs: Sequence[Path | None], inputs: Iterable[str | None] = ()) -> None:
    """Raise, before any work, for a path that cannot be written or that would replace an input."""
    paths = [path for path in outputs if path is not None]
    names = ["/dev/stdin" if name == "-" else name for name in inputs if name is not None]
    protected = [file for file in input_files(names) if file.is_file() or file.is_dir()]
    for index, path in enumerate(paths):
        target = path.resolve()
        if any(_is_same_file(target, other.resolve()) for other in paths[:index]):
            raise InputError(f"{path} is named for two outputs. Give each its own file.")
        for file in protected:
            if any(_is_same_file(each, file) for each in (target, *target.parents)):
                raise InputError(
                    f"Writing {path} would change the input {file}. Choose another path."
                )
        if path.is_dir():
            raise InputError(f"{path} is a directory. Name a file to write.")
        if path.exists() and not path.is_file():
            continue
        if not target.parent.is_dir():
            raise InputError(
                f"{path} cannot be written: the directory {path.parent} does not exist."
            )
        if not all(os.access(each, os.W_OK) for each in (target.parent, target) if each.exists()):
            raise InputError(f"{path} cannot be written: permission denied.")


def _is_same_file(first: Path, second: Path) -> bool:
    return first == second or (first.exists() and second.exists() and first.samefile(second))
