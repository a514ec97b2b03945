"""A type that the source declares wins over what its cells look like."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import manyclass
from manyclass import DataFile, InputError
from manyclass._features.kinds import Roles
from manyclass._features.table import TableEncoder
from manyclass._readers.batch import join
from manyclass._readers.sources import read_batches
from manyclass._workflows.train.loading import load_labelled

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(24, 6)).round(3) * (RANDOM.random((24, 6)) < 0.7)


def fitted(data, **roles):
    return TableEncoder.fit(join(read_batches(data)), Roles(**roles), 2)


def features(encoder, data):
    matrix = encoder.encode(join(read_batches(data)))[0]
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


@pytest.fixture
def saved(tmp_path):
    def saved(data):
        path = tmp_path / "data.parquet"
        if isinstance(data, pa.Table):
            pq.write_table(data, path)
        else:
            (data.to_parquet if isinstance(data, pd.DataFrame) else data.write_parquet)(path)
        return path

    return saved


@pytest.mark.parametrize("codes", [[10, 20, 30], ["10", "20", "30"]])
def test_a_categorical_is_a_category_in_every_source(codes, saved):
    texts = list(map(str, codes))
    for data in (
        pd.DataFrame({"b": pd.Categorical(codes * 4)}),
        pl.DataFrame({"b": texts * 4}, schema={"b": pl.Categorical}),
        pl.DataFrame({"b": texts * 4}, schema={"b": pl.Enum(texts)}),
        pa.table({"b": pa.array(codes * 4).dictionary_encode()}),
    ):
        for source in (data, saved(data), {"b": data["b"]}):
            assert fitted(source).feature_names() == ["b = 10", "b = 20", "b = 30"]
        assert fitted(data, number="b").feature_names() == ["b"]


def spark(row, is_sparse):
    if not is_sparse:
        return {"type": 1, "size": None, "indices": None, "values": row.tolist()}
    places = np.flatnonzero(row)
    return {"type": 0, "size": 6, "indices": places.tolist(), "values": row[places].tolist()}


@pytest.mark.parametrize(
    "cells",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),
        pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS.reshape(24, 2, 3)),
        pa.array(VECTORS.tolist(), pa.list_view(pa.float64())),
        pa.array(VECTORS.tolist(), pa.large_list_view(pa.float64())),
        pa.array(VECTORS.reshape(24, 2, 3).tolist()),
        pa.array([spark(row, k % 3 > 0) for k, row in enumerate(VECTORS)]),
        *(
            pa.array([form[0] + form[1:-1].join(map(str, row)) + form[-1] for row in VECTORS])
            for form in ("   ", " , ", " ,  ", " ; ", " | ", "(, )", "{,}", "[ ]")
        ),
    ],
)
def test_a_vector_is_one_however_it_is_stored(cells, saved):
    table = pa.table({"v": cells})
    expected = (VECTORS - VECTORS.mean(axis=0)) / VECTORS.std(axis=0)
    for source in [table] if "view" in str(cells.type) else [table, saved(table)]:
        encoder = fitted(source)
        np.testing.assert_allclose(features(encoder, source), expected, atol=1e-5)
    gapped = pa.table({"v": cells.take(pa.array([5, None]))})
    np.testing.assert_allclose(features(encoder, gapped), [expected[5], [0] * 6], atol=1e-5)


def test_few_whole_numbers_are_a_vector_only_when_asked_for():
    data = {"v": ["1 2 3", "4 5 6", "7 8 0"] * 2}
    assert fitted(data, number="v").feature_names() == ["v[0]", "v[1]", "v[2]"]
    assert fitted({"v": ["1,234.5", "2,345.6"]}).feature_names() == ["v"]


@pytest.mark.parametrize(
    ("cells", "kinds", "texts"),
    [
        ([time(6), time(18)], [pa.time32("s"), pa.time64("ns")], ["06:00", "6 PM"]),
        (
            [timedelta(hours=6), timedelta(hours=30)],
            [pa.duration("s"), pa.duration("ns")],
            ["0 days 06:00:00", "30:00:00"],
        ),
        ([date(2024, 1, 2), date(2024, 1, 4)], [pa.date32(), pa.date64()], ["2 Jan 24", "45295"]),
        (
            [datetime(2024, 1, 2), datetime(2024, 1, 4)],
            [pa.timestamp("ns"), pa.timestamp("s", "+01:00")],
            ["2024-01-02", "2024-01-04"],
        ),
        ([Decimal("1.250"), Decimal("2.500")], [pa.decimal128(9, 3)], ["1.25", "2.5"]),
    ],
)
def test_a_time_means_the_same_in_every_resolution_and_as_text(cells, kinds, texts, saved):
    tables = [pa.table({"t": pa.array([*cells, None], kind)}) for kind in kinds]
    encoder = fitted(saved(tables[0]))
    for data in (*tables, {"t": [*texts, ""]}):
        np.testing.assert_allclose(features(encoder, data).ravel(), [-1, 1, 0], atol=1e-6)


@pytest.mark.parametrize("keys", [[f"k{k}" for k in range(12)], pd.RangeIndex(5, 17)])
def test_an_index_is_an_identifier_unless_it_is_named(keys, saved):
    frame = pd.DataFrame({"x": VECTORS[:12, 0], "kind": ["a", "b"] * 6}, index=keys)
    frame = frame.rename_axis("customer")
    for data in (frame, saved(frame)):
        rows = load_labelled(data, None)
        assert rows.label_column == "kind"
        with pytest.warns(UserWarning, match="'customer' is the data frame's index"):
            encoder = TableEncoder.fit(rows.batch, Roles(), 2)
        assert encoder.feature_names() == ["x"]
        assert encoder.identifier_cells(rows.batch)[0].to_pylist() == list(keys)
        assert features(encoder, frame[["x"]].to_numpy()).shape == (12, 1)
        assert len(TableEncoder.fit(rows.batch, Roles(category="customer"), 2).columns) == 2
    assert load_labelled(saved(frame.set_index("kind")), "kind").classes.tolist() == ["a", "b"]
    assert features(fitted(VECTORS[:, :1]), frame[["x"]]).shape == (12, 1)


def test_the_index_that_dask_writes_is_neither_label_nor_feature(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"b": pd.Categorical([1, 2, 3] * 4), "kind": ["a", "b"] * 6})
    dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path / "parts")
    rows = load_labelled(tmp_path / "parts", None)
    assert rows.label_column == "kind"
    assert TableEncoder.fit(rows.batch, Roles(), 2).feature_names() == ["b = 1", "b = 2", "b = 3"]


def test_a_column_of_mixed_types_is_read_as_its_csv_file_would_be():
    frame = pd.DataFrame({"size": [38, "XL", 42.0, np.nan] * 8, "label": list("abcd") * 8})
    model = manyclass.train(frame, C=10)
    assert model.predict({"size": ["38", "XL", 42, None]}).tolist() == list("abcd")
    assert fitted({"x": [1.5, "2.5", pd.NA, Decimal(3)]}).columns[0].mean == pytest.approx(7 / 3)
    assert fitted(pd.DataFrame({"v": [[1.5, 2], np.nan]})).n_features == 2
    with pytest.raises(InputError, match="'x' holds values of the type int and object"):
        fitted({"x": [1, object()]})


@pytest.mark.parametrize(
    ("cells", "missing", "names"),
    [
        (["NA", "EU", ""], (), ["(empty)", "eu", "na"]),
        (["NA", "EU", "AS"], (), ["as", "eu", "na"]),
        (["NA", "red", "blue"], (), ["(empty)", "blue", "red"]),
        (["NA", "EU", ""], "NA", ["(empty)", "eu"]),
    ],
)
def test_na_is_a_value_where_the_column_shows_that(cells, missing, names, write):
    file = DataFile(write("r,x\n" + "".join(f"{c},1\n" for c in cells * 4)), missing=missing)
    encoder = fitted(file, ignore="x")
    assert encoder.feature_names() == [f"r = {name}" for name in names]
    assert len(np.unique(features(encoder, file), axis=0)) == len(names)
    assert features(encoder, file).sum(axis=1).tolist() == [1] * 12
