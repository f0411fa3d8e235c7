"""`Matrix`, the stores that hold X, and memory limits."""

from howsparse.storage._columns import (
    Column,
    build_invalid_entry_error,
    factorise_keys,
    is_frame,
    make_column,
    reject_complex,
    to_array,
)
from howsparse.storage._entries import (
    Entries,
    Selection,
    fill_missing,
    fill_with_means,
    find_missing,
    is_dense,
    take,
    to_dense,
)
from howsparse.storage._frames import FrameStore, read_frame_columns
from howsparse.storage._indicators import IndicatorStore
from howsparse.storage._matrix import Matrix
from howsparse.storage._memory import (
    TILE_ENTRIES,
    check_memory,
    has_free_memory,
    split_dense_columns,
    split_range,
    split_tiles,
)
from howsparse.storage._plink import (
    deduplicate_names,
    find_missing_codes,
    name_variants,
    normalise_chromosome,
)
from howsparse.storage._stores import ArrayStore, Store, open_store
from howsparse.storage._views import StoreView

__all__ = [
    "TILE_ENTRIES",
    "ArrayStore",
    "Column",
    "Entries",
    "FrameStore",
    "IndicatorStore",
    "Matrix",
    "Selection",
    "Store",
    "StoreView",
    "build_invalid_entry_error",
    "check_memory",
    "deduplicate_names",
    "factorise_keys",
    "fill_missing",
    "fill_with_means",
    "find_missing",
    "find_missing_codes",
    "has_free_memory",
    "is_dense",
    "is_frame",
    "make_column",
    "name_variants",
    "normalise_chromosome",
    "open_store",
    "read_frame_columns",
    "reject_complex",
    "split_dense_columns",
    "split_range",
    "split_tiles",
    "take",
    "to_array",
    "to_dense",
]
