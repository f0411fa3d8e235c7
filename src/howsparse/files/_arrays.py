"""NumPy, Zarr, Matrix Market and AnnData. Arrays that can stay on disk do."""

import io
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from howsparse._errors import InputError, import_extra
from howsparse.data import normalise_text
from howsparse.files._bytes import check_archive, translate_errors
from howsparse.files._detect import detect_format
from howsparse.files._format import Format
from howsparse.files._notes import ReadingDetail
from howsparse.files._stored import convert_to_dask
from howsparse.files._table import Table, number_columns
from howsparse.files._typed import convert_frame, convert_vectors
from howsparse.files._wording import list_names, quote_text
from howsparse.storage import deduplicate_names

_FEATURE_NAME_KEYS = ("feature_names", "columns", "names")


def read_numpy(path: Path, source: str, options: Format) -> Table:
    """An .npy file, memory-mapped, or the arrays of an .npz file."""
    with translate_errors(source), path.open("rb") as file:
        format = detect_format(file.peek())
        if format not in ("npy", "npz"):
            raise InputError(f"{source} is a compressed NumPy file. Decompress it first.")
        try:
            if format == "npy":
                return _convert_array(np.load(path, mmap_mode="r"), path.stem, source, options)
            check_archive((archive := np.load(file)).zip, source)
            arrays = dict(archive)
        except ValueError as error:
            if "object" not in str(error).lower() or isinstance(error, InputError):
                raise
            raise InputError(
                f"{source} holds Python objects, which are not safe to load. Save numbers with "
                ".astype(float) and names with .astype(str)."
            ) from None
        if {"format", "data", "shape"} <= arrays.keys():
            from scipy.sparse import csc_array, load_npz

            return _convert_array(csc_array(load_npz(path)), path.stem, source, options)
    return _convert_group(arrays, source, options)


def read_matrix_market(content: bytes, source: str, options: Format) -> Table:
    """A Matrix Market file. One in coordinate format stays sparse."""
    from scipy.io import mmread

    with translate_errors(source):
        array = mmread(io.BytesIO(content), spmatrix=False)
    return _convert_array(array.tocsc() if hasattr(array, "tocsc") else array, "X", source, options)


def read_zarr(path: Path, source: str, options: Format) -> Table:
    """A Zarr array, or a group laid out like an .npz file."""
    if not any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        raise InputError(f"{source} is a directory, and no Zarr store. Name a file in it.")
    zarr = import_extra("zarr", "zarr")
    with translate_errors(f"The Zarr metadata of {source}"):
        # The workers of a cluster have other working directories.
        store = zarr.open(str(path.resolve()), mode="r")
        arrays = {} if isinstance(store, zarr.Array) else dict(store.arrays())
    if isinstance(store, zarr.Array):
        return _convert_array(store, path.stem, source, options)
    if store.attrs.get("encoding-type") == "anndata":
        return read_anndata(path, source, options)
    return _convert_group(arrays, source, options)


def read_anndata(path: Path, source: str, options: Format) -> Table:
    """X, or the layer that ``options.sheet`` names, with the names of the genes and with obs."""
    anndata = import_extra("anndata", "anndata")
    try:
        with warnings.catch_warnings(action="ignore"):
            data = (anndata.read_zarr if path.is_dir() else anndata.read_h5ad)(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is damaged, or an HDF5 file other than AnnData's ({error}). Save its matrix "
            "as .h5ad, .npy or Zarr."
        ) from None
    # anndata also lists X among the layers, under the key None.
    layers = {"X": data.X, **data.layers, "raw": data.raw and data.raw.X}
    matrices = {key: matrix for key, matrix in layers.items() if key and matrix is not None}
    if (name := options.sheet or "X") not in matrices:
        raise InputError(
            f"{source} has no matrix {quote_text(name)}. Pass sheet= with one of "
            f"{list_names(list(matrices))}."
        )
    if options.transpose:
        raise InputError(f"{source} is AnnData, whose rows are samples. Omit transpose=True.")
    matrix, genes = matrices[name], (data.raw if name == "raw" else data).var_names
    index_name = data.obs_names.name or "obs_names"
    obs = data.obs.drop(columns=index_name, errors="ignore").reset_index(names=index_name)
    return Table(
        source=source,
        names=deduplicate_names(map(normalise_text, genes)),
        values=matrix.tocsc() if hasattr(matrix, "tocsc") else matrix,
        samples=replace(convert_frame(obs, source, options), index_columns=frozenset([0])),
        notes=[ReadingDetail("layer", names=(name,))] if name != "X" else [],
    )


def _convert_group(arrays: Mapping[str, Any], source: str, options: Format) -> Table:
    """The matrix of features, annotated with each array that has a value for every row."""
    arrays = dict(sorted(arrays.items()))
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.shape[1] > 1]
    chosen = (
        [options.sheet] if options.sheet else [m for m in matrices if m.lower() == "x"] or matrices
    )
    if len(chosen) > 1 or set(chosen) - arrays.keys():
        raise InputError(
            f"{source} has the arrays {list_names(list(arrays), 10)}. Name the matrix of features "
            "with sheet=."
        )
    vectors = {name: np.ravel(array[...]) for name, array in arrays.items() if _is_vector(array)}
    table = _convert_array(arrays[chosen[0]], chosen[0], source, options) if chosen else None
    row_count = table.n_rows if table else max(map(len, vectors.values()), default=0)
    for key in _FEATURE_NAME_KEYS:
        if table and not table.named and len(vectors.get(key, ())) == len(table.names):
            names = convert_vectors({key: vectors.pop(key)})[key]
            table = replace(table, names=[normalise_text(str(x)) for x in names], named=True)
    for name in (name for name in matrices if name not in chosen):
        if arrays[name].shape[1] <= arrays[name].shape[0] == row_count:
            vectors |= {f"{name}_{j}": column for j, column in enumerate(arrays[name][...].T)}
    frame = convert_vectors({name: v for name, v in vectors.items() if len(v) == row_count})
    if table is None:
        return convert_frame(frame, source, options)
    return replace(table, samples=convert_frame(frame, source, options)) if frame.width else table


def _convert_array(array: Any, name: str, source: str, options: Format) -> Table:
    if _is_vector(array) and not hasattr(array, "toarray"):
        vector = np.ravel(array[...])
        fields = {field: vector[field] for field in vector.dtype.names or ()}
        return convert_frame(convert_vectors(fields or {name: vector}), source, options)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{source} must hold a vector or a matrix of real numbers; it has shape "
            f"{array.shape} and type {array.dtype}."
        )
    if options.transpose:
        array = array.T if hasattr(array, "T") else convert_to_dask(array).T
    table = Table(source=source, names=number_columns(array.shape[1]), values=array, named=False)
    return replace(table, notes=[ReadingDetail("transposed")]) if options.transpose else table


def _is_vector(array: Any) -> bool:
    return array.ndim > 0 and array.shape[1:] in ((), (1,))
