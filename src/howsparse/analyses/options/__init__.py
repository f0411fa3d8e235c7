"""The keywords that the public analyses share."""

from howsparse.analyses.options._options import (
    CallOptions,
    Options,
    accept_options,
    limit_threads,
    reject_row_options,
    split_options,
)

__all__ = [
    "CallOptions",
    "Options",
    "accept_options",
    "limit_threads",
    "reject_row_options",
    "split_options",
]
