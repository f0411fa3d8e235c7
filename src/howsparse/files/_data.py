"""Files to the arguments of a test."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._records import render_records
from howsparse._types import Floats, Mask
from howsparse.files._feature_groups import read_feature_groups
from howsparse.files._features import Genotypes, concatenate_features, select_file_features
from howsparse.files._format import Format
from howsparse.files._kinship import list_kinship_files, open_kinship
from howsparse.files._lookup import ColumnRef, Names, find_column, find_columns, to_list
from howsparse.files._notes import FileNote, ReadingDetail
from howsparse.files._open import Location, expand_patterns, list_paths
from howsparse.files._plink import find_pedigree_columns
from howsparse.files._regions import select_features
from howsparse.files._sources import Source, open_sources
from howsparse.files._variables import VariableReader
from howsparse.files._wording import list_names
from howsparse.genetics import Variants
from howsparse.storage import Matrix

type _Roles = dict[str, list[ColumnRef]]
"""The columns that each parameter of `read_data` names."""

_ROW_KEYWORDS = ("groups", "sample_weight", "time", "coordinates", "event", "offset")
_KEYWORDS = ("covariates", *_ROW_KEYWORDS, "kinship", "feature_groups", "among")


@dataclass(frozen=True, eq=False)
class Data:
    """What `read_data` found, with the rows of all parts in one order.

    Attributes
    ----------
    X : Matrix
        The features with their names. Arrays and genotypes stay on disk.
    targets : dict of str to array
        Each response: numbers with NaN, or text with None, where it is missing. Ordered
        categories are a polars series of type Enum.
    covariates : dict of str to array, or None
        Categories are arrays of strings.
    groups : array, dict of arrays or None
    sample_weight, time, coordinates, event, offset : array or None
    notes : tuple of str
        What was read: one line for each file.
    kinship : array, sparse array or None
    feature_groups : dict or None
        The group of each column that has one.
    variants : Variants or None
        For genotypes: the ``chromosome``, ``position`` and alleles of each column of ``X``.
    among : array of bool, or None
        The columns of ``X`` that are counted.
    sex : array or None
        From a .fam or .psam file: 1 for male, 2 for female and NaN if unknown.
    """

    X: Matrix
    targets: dict[str, Any]
    covariates: dict[str, Any] | None
    groups: Any | None
    sample_weight: Floats | None
    note_records: tuple[FileNote, ...]
    time: Any | None = None
    kinship: Any | None = None
    feature_groups: dict[Any, str] | None = None
    variants: Variants | None = None
    among: Mask | None = None
    coordinates: Floats | None = None
    event: Any | None = None
    offset: Floats | None = None
    sex: Floats | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was read: one line for each file."""
        return render_records(self.note_records)

    @property
    def y(self) -> Any:
        """The response, where there is exactly one."""
        if len(self.targets) != 1:
            raise InputError(
                f"y needs exactly one target, but {len(self.targets)} were read. Pass target= to "
                "read_data; for several, give .targets to sparsity_bound_many."
            )
        return next(iter(self.targets.values()))

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of a test, such as ``covariates`` and ``groups``, where they were read."""
        keywords = {name: getattr(self, name) for name in _KEYWORDS}
        return {name: value for name, value in keywords.items() if value is not None}


def input_files(paths: Sequence[Location]) -> list[Path]:
    """Every file or directory that reading these paths, prefixes or patterns may access.

    Examples
    --------
    >>> [path.name for path in input_files(["chr1.bed", "book.xlsx::Sheet2"])]
    ['chr1.bed', 'chr1.bim', 'chr1.fam', 'book.xlsx']
    """
    found = ([*list_paths(path), *list_kinship_files(path)] for path in expand_patterns(paths))
    return list(dict.fromkeys(file for files in found for file in files))


def read_data(
    paths: Location | Sequence[Location],
    target: Names = None,
    *,
    target_file: Location | None = None,
    covariates: Names = None,
    covariate_file: Location | None = None,
    categorical: Names = None,
    groups: Names = None,
    sample_weight: str | None = None,
    time: str | None = None,
    coordinates: Names = None,
    event: str | None = None,
    offset: str | None = None,
    kinship: Location | None = None,
    feature_groups: Location | None = None,
    among: Names = None,
    ids: Names = None,
    features: Names = None,
    drop: Names = None,
    by_position: bool = False,
    format: Format | None = None,
    as_chunks: bool = False,
) -> Data:
    """Read features, responses and covariates from files.

    Takes delimited text (compressed too), workbooks, Parquet, Feather, Stata, SPSS, .npy, .npz,
    Zarr, AnnData, PLINK file sets and VCF. Every column of numbers or of categories in ``paths``
    is a feature, unless it has another role or names the rows. Columns are named in full, in
    lists such as "age,sex", or by patterns such as "PC*", and may stand in any of the files.

    Parameters
    ----------
    paths : path or sequence of paths
        The features. Several files hold different features of the same samples.
    target : str or sequence of str, optional
        The response, or several. By default the only column of ``target_file``.
    target_file, covariate_file : path, optional
        Files whose rows are joined to the features by ID, and whose columns are never features.
    covariates : str or sequence of str, optional
        By default all columns of ``covariate_file`` that have no other role.
    categorical : str or sequence of str, optional
        Covariates whose numbers are codes of categories. Text is always taken for categories.
    groups, coordinates : str or sequence of str, optional
        One column or several, for the keywords of the same names in `sparsity_bound`.
    sample_weight, time, event, offset : str, optional
        The columns for the keywords of the same names in `sparsity_bound`.
    kinship : path, optional
        A file that `read_kinship` takes, joined by ID.
    feature_groups : path, optional
        A table of two columns: a feature, and the group with which it counts once.
    among : str or sequence of str, optional
        The features to count: also by group, in a file with one on each line or, for genotypes, as
        a chromosome or a stretch such as "2:1000-5000".
    ids : str or sequence of str, optional
        The columns that identify a sample. By default they are recognised.
    features, drop : str or sequence of str, optional
        Use only these columns as features; leave these columns out.
    by_position : bool
        Pair the rows of the files in order, whatever their IDs.
    format : Format, optional
        Overrides what is detected from a file's content, and transposes.
    as_chunks : bool
        Hold the features as a Dask array, for a cluster whose workers see the same files.

    Returns
    -------
    Data

    Raises
    ------
    InputError
        If a file is malformed or ambiguous. The message gives the location, and the parameter
        that resolves it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "plants.csv")
    ...     _ = path.write_text("plant;height;rain;sun\\nA;1,5;30;7,2\\nB;NA;41;6\\nC;2,5;18;9")
    ...     data = read_data(path, "height")
    >>> data.X.feature_names, data.y
    (['rain', 'sun'], array([1.5, nan, 2.5]))

    A bound on real data is then ``sparsity_bound(data.X, data.y, **data.options)``.
    """
    options, paths = format or Format(), expand_patterns(paths)
    stems = {covariate_file: "COVAR", target_file: "PHENO"}
    other_paths = {path: stems[path] for path in (target_file, covariate_file) if path}
    sources = open_sources(paths, other_paths, ids, to_list(target), by_position, options)
    main, others = sources[: len(paths)], sources[len(paths) :]
    tables = [table for source in (*others, *main) for table in source.tables]
    arguments = {"target": target, "covariates": covariates, "categorical": categorical}
    arguments |= {"groups": groups, "sample_weight": sample_weight, "time": time, "drop": drop}
    arguments |= {"coordinates": coordinates, "event": event, "offset": offset}
    roles = {name: find_columns(tables, value, name) for name, value in arguments.items()}
    if target is None and target_file is not None:
        roles["target"] = refs = _find_unassigned(others[0], roles)
        if len(refs) != 1:
            names = list_names([ref.name for ref in refs] or others[0].table.names, 8)
            raise InputError(f"{target_file} has {names}. Name the response with target=.")
    if covariates is None and covariate_file is not None:
        roles["covariates"] = _find_unassigned(others[-1], roles)
    roles["covariates"] = list(dict.fromkeys(roles["covariates"] + roles["categorical"]))
    _check_roles(roles)

    reader = VariableReader(sources, check_codes=not options.na)
    targets = {ref.name: reader.read_response(ref) for ref in roles["target"]}
    variables = _read_variables(reader, roles)
    for source, parameter in product(sources, ("target", *_ROW_KEYWORDS)):
        if named := tuple(ref.name for ref in roles[parameter] if ref.table in source.tables):
            source.details.insert(0, ReadingDetail("role", names=named, value=parameter))
    if kinship is not None:
        sources.append(Source(open_kinship(kinship, options.reset_layout(), main[0].sample_ids)))
        sources[-1].join_to(main[0], by_position=by_position)
        sources[-1].rows = sources[-1].rows[main[0].rows]
        # Samples that the matrix lacks take its last row, and lose their response below.
        rows = reader.get_rows(sources[-1])
        variables["kinship"] = sources[-1].table.values[np.ix_(rows, rows)]
    for values in targets.values():
        values[np.flatnonzero(reader.is_unmatched)] = None

    requested, selected = find_columns([s.table for s in main], features, "features"), {}
    for source in main:
        own = None if features is None else [j for table, j in requested if table is source.table]
        assigned = _find_assigned(source, roles)
        selected[source] = select_file_features(source, assigned, own, not options.na)
    # Where no response was read, the caller's own may still hold PLINK's codes.
    X = concatenate_features(selected, as_chunks, plink_codes=not (targets or options.na))
    notes, grouped = [source.build_note() for source in sources], None
    if feature_groups is not None:
        grouped, note = read_feature_groups(feature_groups, X.feature_names, options)
        notes.append(note)
    parts = [s.table.variants and s.table.variants.take(j) for s, j in selected.items() if len(j)]
    variants = Variants.join(list(filter(None, parts))) if all(parts) else None
    sex = None if (sex := main[0].table.read_sex()) is None else sex[main[0].rows]
    X = X if variants is None else Genotypes(X, variants, sex)
    if among is not None:
        variables["among"] = select_features(among, X.feature_names, grouped, variants)
    variables |= {"feature_groups": grouped, "variants": variants, "sex": sex}
    return Data(X, targets, note_records=tuple(notes), **variables)


def _read_variables(reader: VariableReader, roles: _Roles) -> dict[str, Any]:
    """The keywords of a test that are columns of the files."""
    categorical = roles["categorical"]
    covariates = {r.name: reader.read_covariate(r, r in categorical) for r in roles["covariates"]}
    groups = {ref.name: reader.read_categories(ref) for ref in roles["groups"]}
    axes = list(map(reader.read_numbers, roles["coordinates"]))
    return {
        "covariates": covariates or None,
        "groups": groups if len(groups) > 1 else next(iter(groups.values()), None),
        "coordinates": np.column_stack(axes) if axes else None,
        "sample_weight": next(map(reader.read_numbers, roles["sample_weight"]), None),
        "offset": next(map(reader.read_numbers, roles["offset"]), None),
        "event": next(map(reader.read_response, roles["event"]), None),
        "time": next(map(reader.read_times, roles["time"]), None),
    }


def _find_assigned(source: Source, roles: _Roles) -> set[int]:
    """The columns that have a role, in this file or under the same name in another."""
    table, refs = source.table, [ref for role in roles.values() for ref in role]
    names = {ref.name for ref in refs if ref.table.named and ref.table is not table}
    assigned = {j for j, name in enumerate(table.names) if name in names} if table.named else set()
    return assigned | {ref.column for ref in refs if ref.table is table}


def _find_unassigned(source: Source, roles: _Roles) -> list[ColumnRef]:
    table, assigned = source.table, _find_assigned(source, roles)
    assigned |= {*source.row_names, *source.id_columns, *find_column(table, "IID")}
    assigned |= {j for j in find_pedigree_columns(table) if table.names[j] != "PHENOTYPE"}
    return [ColumnRef(table, j) for j in range(len(table.names)) if j not in assigned]


def _check_roles(roles: _Roles) -> None:
    for parameter, refs in roles.items():
        names = list_names([ref.name for ref in refs])
        if parameter in ("sample_weight", "time", "event", "offset") and len(refs) > 1:
            raise InputError(f"{parameter}= takes one column; got {names}.")
        shared = [ref.name for ref in refs if ref in roles["target"]]
        if shared and parameter not in ("target", "drop"):
            raise InputError(f"{list_names(shared)} is named by both target= and {parameter}=.")
