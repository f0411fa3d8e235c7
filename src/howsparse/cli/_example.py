"""The command ``example``."""

import io
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

import howsparse
from howsparse._checks import check_count
from howsparse.cli._options import Integer
from howsparse.cli._output import Output, check_outputs
from howsparse.cli._terminal import show_progress_bar
from howsparse.storage import Matrix

_N_SAMPLES, _N_FEATURES, _CORRELATION = 150, 2_000, 0.9
_EFFECTS = (16, 14, 12, 12, 10, 10)
"""In standard errors."""


def example(
    *,
    save: Path | None = None,
    rng: Annotated[Integer, Parameter(alias="--seed")] = 0,
    output: Output | None = None,
) -> None:
    """Bound the count on simulated data, and print the known truth beside the answer.

    Parameters
    ----------
    save
        Also save the data as a CSV file, whose response is y.
    rng
        The seed of the simulated data.
    """
    from howsparse.simulation import simulate

    output = output or Output()
    check_outputs([output.output, save])
    output.check_new_files([save])
    truth = simulate(
        _N_SAMPLES,
        _N_FEATURES,
        effects=_EFFECTS,
        design="autoregressive",
        correlation=_CORRELATION,
        rng=check_count("rng", rng),
    )
    # Rounded as in the saved file, which then gives the very same answer.
    table = np.column_stack([truth.y, truth.X]).round(4)
    names = [f"x{j}" for j in range(1, _N_FEATURES + 1)]
    with show_progress_bar("Testing", quiet=output.quiet):
        result = howsparse.sparsity_bound(Matrix(table[:, 1:], feature_names=names), table[:, 0])
    support = [names[j] for j in truth.support]
    content = result.to_dict() | {"truth": {"count": len(support), "support": support}}
    files = {} if save is None else {save: _format_csv(table, ["y", *names])}
    output.write_result(_describe_example(result, support, save), content, files)


def _describe_example(result: Any, support: list[str], save: Path | None) -> str:
    lines = [
        f"Simulated data: {_N_SAMPLES} rows and {_N_FEATURES:,} features, each correlated "
        f"{_CORRELATION} with the next.",
        "",
        str(result),
        "",
        f"Truth:  {len(support)} non-zero coefficients ({', '.join(support)})",
        f"Answer: at least {result.lower} (witness: {', '.join(result.witness)})",
    ]
    if save is not None:
        lines += ["", f"Saved the data. To repeat this: howsparse bound {save} --target y"]
    return "\n".join(lines)


def _format_csv(table: Any, names: list[str]) -> str:
    text = io.StringIO()
    np.savetxt(text, table, fmt="%.4f", delimiter=",", header=",".join(names), comments="")
    return text.getvalue()
