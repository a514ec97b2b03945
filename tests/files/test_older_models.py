"""A model from before styles were kept gets the cells that it learned from."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from manyclass._readers.sources import read_batches
from manyclass._readers.style import Style

ROWS = [[1.0, 2.0], [3.0, 4.0]]


@pytest.fixture(params=["memory", "parquet"])
def cells_for(request, tmp_path):
    def cells_for(style, column):
        data = pa.table({"v": column})
        if request.param == "parquet":
            pyarrow.parquet.write_table(data, data := tmp_path / "rows.parquet")
        return next(read_batches(data, style, to_predict=True)).cells

    return cells_for


def test_spark_s_vectors_stay_four_columns(cells_for):
    parts = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    kind = pa.struct(parts | {"values": pa.list_(pa.float64())})
    column = pa.array([{"type": 1, "values": row} for row in ROWS], kind)
    assert cells_for(Style(), column).column_names == ["v.type", "v.size", "v.indices", "v.values"]
    assert cells_for(Style(width=2), column).to_pydict() == {"v": ROWS}


@pytest.mark.parametrize(
    "column",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(ROWS)),
        pa.array([[row] for row in ROWS]),
    ],
    ids=["tensor", "nested"],
)
def test_other_vectors_keep_their_type(column, cells_for):
    assert cells_for(Style(), column).column("v").type == column.type
    assert cells_for(Style(width=2), column).to_pydict() == {"v": ROWS}
