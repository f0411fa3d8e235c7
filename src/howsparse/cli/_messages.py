"""Translation of the Python keywords in the library's messages into command-line options."""

import re
import shlex

_OPTION_NAMES = {"ids": "id", "column": "z_column", "fit_intercept": "no_intercept"}
"""The keywords whose option has another name."""
_ASSIGNED_KEYWORDS = (
    "among background by_position categorical column coordinates covariates decimal drop encoding "
    "event feature_groups features groups header_row ids kinship method missing model "
    "n_covariates_removed na noise offset sample_weight selector separator sheet target "
    "target_file time transpose"
)
_ASSIGNMENT = re.compile(
    rf"(?<![\w'-])(?P<keyword>{_ASSIGNED_KEYWORDS.replace(' ', '|')})="
    r"""(?:'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<literal>True|False|\d+)\b)?"""
)
_BARE_KEYWORD = re.compile(
    r"^(k0|max_k|confidence_level|header_row|noise_law)(?= must)"
    r"|(?<!\S)(n_(samples|reference|features|draws|splits|jobs|covariates_removed)"
    r"|sample_weight|sigma)(?=[,.]?( |$))"
    r"|^(groups|selector|constants|time|kinship|feature_groups|among|coordinates|event|offset)(?= )"
    r"|(?<=honour )(groups|time|kinship|coordinates|background|event|offset)\b"
)


def format_option(keyword: str) -> str:
    """The command-line option for a Python keyword."""
    return "--" + _OPTION_NAMES.get(keyword, keyword).replace("_", "-")


def spell_as_options(message: str) -> str:
    """``message`` with keywords such as ``missing='drop'`` written as ``--missing drop``."""
    message = _ASSIGNMENT.sub(_format_assignment, message)
    message = re.sub(
        r"\bsparsity_(bound|test)_from_summary\b( or \w+_from_summary)?",
        "--zscores with --correlations",
        message,
    )
    message = re.sub(r"^corr(?= )", "--correlations", message)
    # The line of the file is more useful than the row index in the matrix.
    message = re.sub(r"\brow \d+ \('((?:line|row|column) \d+)'\)", r"\1", message)
    return _BARE_KEYWORD.sub(lambda match: format_option(match[0]), message)


def _format_assignment(match: re.Match[str]) -> str:
    option = format_option(match["keyword"])
    value = match["single"] or match["double"] or match["literal"]
    if match["literal"] == "False":
        return f"--no-{option.removeprefix('--')}"
    is_flag = value is None or match["literal"] == "True"
    return option if is_flag else f"{option} {shlex.quote(value)}"
