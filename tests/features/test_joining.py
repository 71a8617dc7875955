"""Joining and reordering a batch's columns gives what NumPy gives, whichever of them the kernel takes on."""

import ml_dtypes
import numpy as np
import pytest

import headrace as hr
from headrace._columns import concat, select


def columns_of(first, rows):
    ids = np.arange(first, first + rows)
    dtypes = ["bool", "int8", "float16", ml_dtypes.bfloat16, "float32", ">i4", "datetime64[s]", "complex128", "U3", "O"]
    return {str(dtype): ids.astype(dtype) for dtype in dtypes} | {
        "matrix": np.repeat(ids, 6).reshape(rows, 2, 3),
        "strided": np.repeat(ids, 2)[::2],
        "no width": np.zeros((rows, 0)),
        "large": np.repeat(ids, 5000).reshape(rows, 5000),
        "structured": np.array([(id, str(id)) for id in ids], "i8,O"),
    }


def assert_same(found, wanted):
    assert list(found) == list(wanted)
    for name, column in found.items():
        assert (column.dtype, column.shape) == (wanted[name].dtype, wanted[name].shape), name
        assert column.tolist() == wanted[name].tolist(), name
        assert column.flags.writeable and column.flags.aligned, name


@pytest.mark.parametrize("sizes", [(3, 4), (0, 5, 0, 2), (0, 0), (200, 1)], ids=str)
def test_concat(sizes):
    parts = [columns_of(sum(sizes[:index]), size) for index, size in enumerate(sizes)]
    assert_same(concat(parts), columns_of(0, sum(sizes)))


@pytest.mark.parametrize("rows", [[4, 0, 4, 9], [], [-1, 2], list(range(10)) * 30], ids=len)
@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_select(rows, dtype):
    columns, index = columns_of(0, 10), np.array(rows, dtype)[::-1]
    assert_same(select(columns, index), {name: column[index] for name, column in columns.items()})


def test_a_row_that_is_not_there():
    with pytest.raises(IndexError):
        select({"x": np.arange(3)}, np.array([0, 3]))


@pytest.mark.parametrize("other", [np.zeros(2, "float64"), np.zeros((2, 1), "int64")], ids=["dtype", "shape"])
def test_parts_that_differ(other):
    with pytest.raises(hr.SchemaError, match=r"'x' is .* in some records"):
        concat([{"x": np.arange(2)}, {"x": other}])
