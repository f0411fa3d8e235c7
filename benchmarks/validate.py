"""Run the benchmarks behind docs/validation.md, and write their tables into it.

python benchmarks/validate.py [SECTION...] [--data DIRECTORY]

Each table of the page follows the command that prints it, in a fenced block. A SECTION is any part
of such a command, and selects it. A table is always replaced whole. The exit status is 1 where a
benchmark reports a failure.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "validation.md"
COMMAND_AND_TABLE = re.compile(r"^```sh\npython (benchmarks/.*)\n```\n\n((?:\|.*\n)+)", re.M)
DATA_PLACEHOLDER = "DIRECTORY"


def run_benchmark(command: str, data_directory: Path | None) -> tuple[str, int]:
    """Return the table that ``command`` prints, and its exit status."""
    arguments = [
        part.replace(DATA_PLACEHOLDER, str(data_directory)) for part in shlex.split(command)
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    )
    print(run.stdout, flush=True)
    return "".join(re.findall(r"^\|.*\n", run.stdout, re.M)), run.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=[""])
    parser.add_argument("--data", type=lambda name: Path(name).resolve(), help="real data sets")
    args = parser.parse_args()
    has_failed = False
    for command, _ in COMMAND_AND_TABLE.findall(PAGE.read_text("utf-8")):
        if not any(section in command for section in args.sections):
            continue
        if DATA_PLACEHOLDER in command and args.data is None:
            print(f"Skipped without --data: {command}")
            continue
        table, status = run_benchmark(command, args.data)
        has_failed |= status != 0 or not table
        page = PAGE.read_text("utf-8")
        match = next(found for found in COMMAND_AND_TABLE.finditer(page) if found[1] == command)
        if table:
            PAGE.write_text(page[: match.start(2)] + table + page[match.end(2) :], "utf-8")
    return int(has_failed)


if __name__ == "__main__":
    raise SystemExit(main())
