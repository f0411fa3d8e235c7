"""The commands that simulate: ``power``, ``sample-size``, ``detectable`` and ``check-level``."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from howsparse._checks import check_positive
from howsparse._errors import InputError
from howsparse._wording import abridge_items
from howsparse.cli import _groups
from howsparse.cli._cluster import connect_workers
from howsparse.cli._options import (
    Columns,
    Computing,
    FormatOptions,
    Integer,
    Model,
    drop_unset,
    reject_options,
)
from howsparse.cli._output import Output, check_outputs
from howsparse.cli._terminal import log_line, show_progress_bar
from howsparse.data import read_column
from howsparse.files import Data, Format, read_summary
from howsparse.report import infer_plot_format, require_report_extra
from howsparse.storage import Matrix

PlotPath = Annotated[Path | None, Parameter(group=_groups.OUTPUT)]


@Parameter(name="*", group=_groups.STUDY)
@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """The regression to simulate.

    Parameters
    ----------
    coef
        The true coefficients: a list such as 1x5,0.3x20 (five of 1, twenty of 0.3), or a file.
    n_features
        The number of features; further coefficients are zero.
    design
        independent (the default), autoregressive, equicorrelated, block, factor, heavy_tailed,
        genotype or rare_binary.
    correlation
        The strength of the design's correlation.
    noise_sd
        The standard deviation of the simulated noise; 1 by default.
    feature_autocorrelation
        That of the simulated features' rows; by default, that of the noise.
    feature_group_correlation
        That of the simulated features' rows; by default, that of the noise.
    """

    coef: str
    n_features: Integer | None = None
    design: str | None = None
    correlation: float | None = None
    noise_sd: float | None = None
    feature_autocorrelation: float | None = None
    feature_group_correlation: float | None = None

    def to_keywords(self) -> dict[str, Any]:
        """Return the options that were set, as keywords of the planning functions."""
        keywords = asdict(self) | {"coef": _parse_coefficients(self.coef)}
        if keywords.pop("noise_sd") is not None:
            keywords["sigma"] = check_positive("--noise-sd", self.noise_sd)
        return drop_unset(**keywords)


@Parameter(name="*", group=_groups.SIMULATION)
@dataclass(frozen=True, kw_only=True)
class SimulationOptions:
    """The hypothesis, and how it is simulated.

    Parameters
    ----------
    k0
        The largest count that the null hypothesis allows.
    level
        The level of the test; 0.05 by default.
    n_draws
        The number of data sets to simulate.
    noise_law
        gaussian, heavy, skewed, uneven_column or uneven_leverage.
    simulated_model
        linear, logistic, poisson, multinomial, ordinal or cox. By default that of --model,
        --event, --offset or a --target of classes, and otherwise linear.
    classes
        The number of simulated classes, or their proportions, such as 0.7,0.2,0.1.
    censoring
        The proportion of simulated times that are censored.
    autocorrelation
        Makes the noise an AR(1) series, within each group if there are groups.
    group_correlation
        The proportion of the noise's variance that is common to a group: one of --group-size,
        --noise-groups or --groups.
    group_size
        The number of consecutive rows in each group.
    noise_groups
        The column that labels the noise's groups. Unlike --groups, it is hidden from the test.
    declare
        Pass the simulated groups and time order to the test.
    """

    k0: Annotated[Integer, Parameter(name="--k0")]
    level: float | None = None
    n_draws: Integer | None = None
    noise_law: str | None = None
    simulated_model: str | None = None
    classes: str | None = None
    censoring: float | None = None
    autocorrelation: float | None = None
    group_correlation: float | None = None
    group_size: Integer | None = None
    noise_groups: str | None = None
    declare: bool = False


def power(
    *data: str,
    study: StudyOptions,
    simulation: SimulationOptions,
    n_samples: Annotated[str | None, Parameter(group=_groups.STUDY)] = None,
    columns: Columns | None = None,
    model: Model | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    output: Output | None = None,
    plot: PlotPath = None,
) -> None:
    """Simulate the probability that the test rejects.

    Example: howsparse power --coef 1x5,0.4x5 --n-features 300 --n-samples 150 --k0 5

    Parameters
    ----------
    data
        Your own features, in place of a simulated design.
    n_samples
        The number of rows. A list such as 100,200,400 gives a power curve.
    plot
        Draw the power curve to a .png, .pdf or .svg file.
    """
    sizes = None if n_samples is None else _parse_sizes(n_samples)
    is_curve = sizes is not None and len(sizes) > 1
    if plot is not None and not is_curve:
        raise InputError("--plot draws a power curve, so --n-samples must be a list: 100,200,400.")
    command = _PlanningCommand(
        data, simulation, columns, model, format, computing, output, plot, study
    )
    if is_curve:
        command.run_planner("power_curve", _get_numeric_features, n_samples=sizes)
    else:
        command.run_planner("power", _get_numeric_features, n_samples=sizes and sizes[0])


def sample_size(
    *data: str,
    study: StudyOptions,
    simulation: SimulationOptions,
    power: Annotated[float, Parameter(group=_groups.STUDY, show_default=True)] = 0.8,
    columns: Columns | None = None,
    model: Model | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    output: Output | None = None,
    plot: PlotPath = None,
) -> None:
    """Find the number of rows that gives the test a stated power.

    Example: howsparse sample-size --coef 1x5,0.4x5 --n-features 300 --k0 5

    Parameters
    ----------
    data
        Your own features, in place of a simulated design.
    power
        The target power.
    plot
        Draw the power curve to a .png, .pdf or .svg file.
    """
    command = _PlanningCommand(
        data, simulation, columns, model, format, computing, output, plot, study
    )
    command.run_planner("sample_size", _get_numeric_features, power=power)


def detectable(
    *data: str,
    simulation: SimulationOptions,
    power: Annotated[float, Parameter(group=_groups.SIMULATION, show_default=True)] = 0.8,
    columns: Columns | None = None,
    model: Model | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    output: Output | None = None,
) -> None:
    """Find the smallest extra signal, sparse and dense, that the test would have detected.

    Example: howsparse detectable data.csv --target y --k0 5

    Parameters
    ----------
    data
        The features.
    power
        The probability of detection.
    """
    (columns or Columns()).require_target()
    names = ("noise_law", "simulated_model", "classes", "censoring")
    given = drop_unset(**{name: getattr(simulation, name) for name in names})
    reject_options(given, "does not apply: the simulated responses follow the fit to --target")
    command = _PlanningCommand(data, simulation, columns, model, format, computing, output)
    command.run_planner("detectable_signal", lambda read: {"X": read.X, "y": read.y}, power=power)


def check_level(
    *data: str,
    simulation: SimulationOptions,
    columns: Columns | None = None,
    model: Model | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    output: Output | None = None,
) -> None:
    """Simulate the rate of false rejections on your own features.

    Example: howsparse check-level data.csv --target y --k0 5

    Parameters
    ----------
    data
        The features. A response among them must be named with --target or --drop.
    """
    _PlanningCommand(data, simulation, columns, model, format, computing, output).run_planner(
        "check_level", _get_features
    )


@dataclass(frozen=True)
class _PlanningCommand:
    """The options of one command."""

    data: tuple[str, ...]
    simulation: SimulationOptions
    columns: Columns | None
    model: Model | None
    format: Format | None
    computing: Computing | None
    output: Output | None
    plot: Path | None = None
    study: StudyOptions | None = None

    def run_planner(
        self, function: str, select_arguments: Callable[[Data], dict[str, Any]], **arguments: Any
    ) -> None:
        """Call the planner ``function``. ``select_arguments`` maps the data to keywords."""
        from howsparse import planning

        columns, output = self.columns or Columns(), self.output or Output()
        computing, test_options = (
            self.computing or Computing(),
            (self.model or Model()).to_keywords(),
        )
        coef_file = self.study.coef if self.study and os.path.exists(self.study.coef) else None
        check_outputs([output.output, self.plot], [*columns.list_inputs(self.data), coef_file])
        if self.plot is not None:
            infer_plot_format(self.plot)
            require_report_extra()
        keywords = drop_unset(**asdict(self.simulation), **arguments) | computing.to_keywords()
        keywords |= self.study.to_keywords() if self.study else {}
        keywords |= drop_unset(model=keywords.pop("simulated_model", None))
        if "classes" in keywords:
            keywords["classes"] = _parse_classes(keywords["classes"])
        if (noise_groups := keywords.pop("noise_groups", None)) is not None:
            reject_options(drop_unset(groups=columns.groups), "already names the noise's groups")
        if self.data:
            with show_progress_bar("Reading", quiet=output.quiet):
                labels = [noise_groups] if noise_groups else columns.groups
                read = replace(columns, groups=labels).read(self.data, self.format)
            output.log_input_notes(read.notes)
            keywords |= select_arguments(read)
            if "y" not in keywords and "model" not in keywords:
                keywords = _infer_classes(read, test_options.get("model")) | keywords
            test_options |= read.options
            if noise_groups is not None:
                keywords["groups"] = test_options.pop("groups")
        elif self.study is None:
            raise InputError("Name a data file.")
        else:
            reject_options(
                columns.get_given_options() | drop_unset(noise_groups=noise_groups),
                "needs a data file",
            )
        with (
            connect_workers(computing.scheduler),
            show_progress_bar("Simulating", quiet=output.quiet) as update,
        ):
            result = getattr(planning, function)(
                test_options=test_options,
                progress=lambda done, planned: update(completed=done, total=planned),
                **keywords,
            )
        if self.plot is not None:
            result.save_plot(self.plot)
        output.write_result(str(result), result.to_dict())


def _get_features(read: Data) -> dict[str, Any]:
    return {"X": read.X}


def _get_numeric_features(read: Data) -> dict[str, Any]:
    """Drop the categorical features, since --coef has one coefficient for each column."""
    if not (categories := read.X.non_numeric):
        return _get_features(read)
    names = abridge_items([read.X.feature_names[j] for j in categories], 5, repr)
    if len(categories) == read.X.shape[1]:
        raise InputError(f"--coef needs features that are numbers, but {names} hold categories.")
    log_line(
        f"howsparse: note: Left out the categories in {names}: --coef counts only the columns of "
        "numbers. To adjust for categories, name them in --covariates."
    )
    return {"X": Matrix(read.X, columns=np.delete(np.arange(read.X.shape[1]), categories))}


def _parse_coefficients(text: str) -> Any:
    if os.path.exists(text):
        return read_summary(text).z
    coefficients: list[float] = []
    for term in text.split(","):
        value, *repeats = re.split("[x×]", term, maxsplit=1)
        try:
            coefficients += [float(value)] * (int(repeats[0]) if repeats else 1)
        except ValueError:
            raise InputError(
                f"--coef takes a file, or a list such as 1x5,0.3x20; {term!r} is neither."
            ) from None
    return coefficients


def _infer_classes(read: Data, model: str | None) -> dict[str, Any]:
    """Return the keywords that simulate the classes of the target, if it has any."""
    if len(read.targets) != 1 or model not in (None, "multinomial", "ordinal"):
        return {}
    target = read_column("y", read.y)
    if not (model or target.categorical):
        return {}
    present = target.values[~target.missing].tolist()
    counts = Counter(present)
    sizes = [counts[level] for level in target.ordered_levels or sorted(counts) if counts[level]]
    inferred = "ordinal" if target.ordered_levels else "multinomial"
    return {"model": model or (inferred if len(sizes) > 2 else "logistic"), "classes": sizes}


def _parse_classes(text: str) -> int | list[float]:
    try:
        return [float(size) for size in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise InputError(
            f"--classes takes an integer, or proportions such as 0.7,0.2,0.1; got {text!r}."
        ) from None


def _parse_sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise InputError(
            f"--n-samples takes an integer, or a list such as 100,200; got {text!r}."
        ) from None
