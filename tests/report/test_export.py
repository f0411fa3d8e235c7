import datetime
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from howsparse import InfeasibleError, InputError, simulate, sparsity_bound


def load_strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_json_of_a_bound(bound):
    content = load_strict_json(bound.to_json())
    assert content == bound.to_dict()
    assert (content["format_version"], content["kind"]) == (1, "SparsityBound")
    assert (content["lower"], content["pvalues"]) == (2, [1e-20, 0.003, 0.41])
    assert content["driven_by"] == ["many"]
    assert content["parts"][2] == {"name": "rss", "statistic": None, "pvalue": 1.0}
    assert content["fit"] == {
        "coef": [2.5, -0.125],
        "stand_ins": [["gene B", "gene C"], []],
        "variance_explained": 0.731,
        "shares": [0.131, 0.6],
    }
    assert content["method"]["settings"] == {"noise": "robust"}
    assert content["data"]["copies"] == [["echo", "age"]]


def test_json_of_a_test(unrejected):
    content = load_strict_json(unrejected.to_json())
    assert (content["pvalue"], content["witness"]) == (0.41, ["gene A", "age"])
    assert content["statistic"] is None
    assert content["driven_by"] == []


def test_any_label_can_be_written(bound):
    labels = (np.int64(3), ("chr1", 5), datetime.date(2020, 1, 2), np.str_("é"))
    content = load_strict_json(replace(bound, witness=labels, fit=None).to_json())
    assert content["witness"] == [3, ["chr1", 5], "2020-01-02", "é"]
    assert content["fit"] is None


@pytest.mark.parametrize(("backend", "kind"), [("polars", pl.DataFrame), ("pandas", pd.DataFrame)])
def test_frames(bound, zscore_bound, backend, kind):
    counts, witness, parts = (
        bound.to_frame(table, backend=backend) for table in ("pvalues", "witness", "parts")
    )
    assert isinstance(counts, kind)
    assert list(counts["rejected"]) == [True, True, False]
    assert list(witness["feature"]) == ["gene A", "age"]
    assert list(witness["stand_ins"]) == ["gene B, gene C", ""]
    assert list(witness["share"]) == [0.131, 0.6]
    assert list(parts["drove_rejection"]) == [False, True, False]
    assert zscore_bound.to_frame("witness", backend=backend).shape == (7000, 1)
    assert zscore_bound.to_frame("parts", backend=backend).shape == (0, 4)


def test_json_has_the_signals_without_the_vectors_behind_their_plot(bound_with_sets):
    assert load_strict_json(bound_with_sets.with_positions(np.arange(5) * 10).to_json())["signals"][
        1
    ] == {
        "lead": "gene A",
        "features": ["gene A", "gene B"],
        "probabilities": [0.7, 0.28],
        "correlations": [1.0, 0.9],
        "columns": [4, 2],
        "z": 6.0,
        "positions": [40, 20],
        **dict.fromkeys(["chromosomes", "counted_alleles", "other_alleles", "effects"]),
        **dict.fromkeys(["standard_errors", "conditional_pvalues", "log_bayes_factors"]),
    }


def test_the_settings_in_json_have_a_noise_and_repeat_the_run():
    data = simulate(60, 8, effects=[6])
    first = sparsity_bound(data.X, data.y).to_dict()
    assert first["method"]["settings"] == {"noise": None}
    assert sparsity_bound(data.X, data.y, **first["method"]["settings"]).to_dict() == first


@pytest.mark.parametrize("backend", ["polars", "pandas"])
def test_the_frame_of_signals_has_a_row_for_each_member(
    bound, bound_with_sets, unrejected, backend
):
    frame = bound_with_sets.with_positions(np.arange(5) * 10, [7] * 5).to_frame(
        "signals", backend=backend
    )
    assert {name: list(frame[name]) for name in frame.columns[:8]} == {
        "signal": [1, 2, 2],
        "feature": ["age", "gene A", "gene B"],
        "is_lead": [True, True, False],
        "probability": [1, 0.7, 0.28],
        "correlation": [1, 1, 0.9],
        "column": [3, 4, 2],
        "chromosome": ["7"] * 3,
        "position": [30, 40, 20],
    }
    assert bound.to_frame("signals", backend=backend).shape == (0, 14)
    with pytest.raises(InfeasibleError, match="Only a bound"):
        unrejected.to_frame("signals")


def test_signals_give_the_callers_columns_where_a_frame_is_recoded():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 120))
    ids, site = [f"s{i}" for i in range(120)], list("uvwx") * 30
    X = pd.DataFrame({"id": ids, "site": site, "b": b, "a": a, "gene B": a})
    (signal,) = sparsity_bound(X, a + rng.standard_normal(120)).signals
    assert (signal.features, signal.columns) == (("a", "gene B"), (3, 4))
    assert signal.landscape.columns.tolist() == [1, 2, 3, 4]


def test_an_unknown_table_is_named(bound):
    with pytest.raises(InputError, match="table must be one of 'pvalues', 'witness', 'parts'"):
        bound.to_frame("coef")
