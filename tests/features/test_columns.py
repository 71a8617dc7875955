"""hr.Ragged and hr.Bytes, over NumPy arrays and over tensors."""

import pickle

import numpy as np
import pytest
import torch
from support.columns import leaves

import headrace as hr

ROWS = [[1, 2, 3], [], [4], [5, 6]]
STRINGS = [b"ab", b"", b"\0\0", b"c\0"]
NESTED = [[[1, 2], [3]], [], [[]], [[4]]]
WORDS = [[b"a", b"bc"], [], [b""], [b"d"]]


def build(rows, array=np.asarray):
    flat = [value for row in rows for value in row]
    if isinstance(flat[0], list):
        values = build(flat, array)
    else:
        values = hr.Bytes.from_list(flat) if isinstance(flat[0], bytes) else array(flat)
    return hr.Ragged(values, array(np.cumsum([0, *map(len, rows)])))


@pytest.fixture(params=[np.asarray, torch.as_tensor], ids=["numpy", "torch"])
def array(request):
    return request.param


@pytest.fixture(params=[ROWS, NESTED, WORDS, STRINGS], ids=["numbers", "nested", "words", "strings"])
def pair(request, array):
    rows = request.param
    return (hr.Bytes.from_list(rows) if rows is STRINGS else build(rows, array)), rows


def plain(row):
    return row if isinstance(row, bytes) else row.tolist()


def test_rows_by_number_and_by_iteration(pair):
    column, rows = pair
    assert len(column) == 4 and column.tolist() == rows
    assert [plain(column[index]) for index in (0, np.int64(1), -1)] == [rows[0], rows[1], rows[-1]]
    assert list(map(plain, column)) == rows
    assert column.lengths.tolist() == list(map(len, rows))
    for index in (4, -5, [4], np.array([True, False])):
        with pytest.raises(IndexError):
            column[index]


@pytest.mark.parametrize(
    "index",
    [
        *(np.s_[1:3], np.s_[2:], np.s_[3:1], np.s_[9:], np.s_[::-1], np.s_[::2]),
        *([3, 0, 3], [], [True, False, True, True], np.array([-1, 1]), np.zeros(4, bool), torch.tensor([2, 0])),
    ],
    ids=str,
)
def test_slices_masks_and_indices(pair, index):
    column, rows = pair
    chosen = column[index]
    assert type(chosen) is type(column) and type(chosen.offsets) is type(column.offsets)
    assert chosen.tolist() == [rows[row] for row in np.arange(4)[index]]
    assert (chosen.offsets[0], chosen.offsets[-1]) == (0, len(chosen.values))


def test_pickling(pair):
    column, rows = pair
    assert pickle.loads(pickle.dumps(column)).tolist() == rows


def test_row_ids_and_coordinates(array):
    column = build(ROWS, array)
    indices, values, shape = column.to_coo()
    assert column.row_ids.tolist() == [0, 0, 0, 2, 3, 3]
    assert indices.tolist() == [[0, 0], [0, 1], [0, 2], [2, 0], [3, 0], [3, 1]]
    assert (values.tolist(), shape, type(indices)) == ([1, 2, 3, 4, 5, 6], (4, 3), type(values))
    indices, _, shape = build(NESTED, array).to_coo()
    assert (indices.tolist(), shape) == ([[0, 0, 0], [0, 0, 1], [0, 1, 0], [3, 0, 0]], (4, 2, 2))


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (ROWS, {}, [[1, 2, 3], [0, 0, 0], [4, 0, 0], [5, 6, 0]]),
        (ROWS, {"length": 2, "pad": -1}, [[1, 2], [-1, -1], [4, -1], [5, 6]]),
        (ROWS, {"length": 1, "keep": "last"}, [[3], [0], [4], [6]]),
        (ROWS, {"length": 0}, [[]] * 4),
        (NESTED[:3], {"pad": 9}, [[[1, 2], [3, 9]], [[9, 9], [9, 9]], [[9, 9], [9, 9]]]),
        (WORDS, {"pad": "-"}, [[b"a", b"bc"], [b"-", b"-"], [b"", b"-"], [b"d", b"-"]]),
        ([[[b"a"], [b"b", b"c"]], []], {}, [[[b"a", b""], [b"b", b"c"]], [[b"", b""], [b"", b""]]]),
    ],
)
def test_to_padded(array, rows, options, expected):
    column = build(rows, array)
    padded = column.to_padded(**options)
    assert padded.tolist() == expected and type(leaves(padded)) is type(leaves(column))


def test_padding_that_the_values_cannot_hold_is_refused(array):
    with pytest.raises(ValueError, match=r"pad is 0\.5"):
        build(ROWS, array).to_padded(pad=0.5)


def test_a_numpy_scalar_as_padding_is_never_changed_to_fit():
    column = hr.Ragged(np.uint8([1]), [0, 1, 1])
    with pytest.raises(ValueError, match=r"pad is 0\.5"):
        column.to_padded(pad=np.float32(0.5))
    with pytest.raises(OverflowError):
        column.to_padded(pad=np.int64(-1))


@pytest.mark.parametrize("pad", [-1, 256, 256.0])
def test_padding_is_not_wrapped_into_range(array, pad):
    column = hr.Ragged(array(np.uint8([1])), array([0, 1, 1]))
    assert column.to_padded(pad=255).tolist() == [[1], [255]]
    with pytest.raises(OverflowError, match="uint8 cannot hold"):
        column.to_padded(pad=pad)


def test_strings_given_as_views_of_wider_items_keep_all_their_bytes():
    assert hr.Bytes.from_list([np.int16([1, 2]).data, b"x"]).tolist() == [b"\1\0\2\0", b"x"]


def test_values_with_more_dimensions(array):
    column = hr.Ragged(array([[1, 2], [3, 4], [5, 6]]), array([0, 1, 3]))
    assert column[[1, 0]].tolist() == [[[3, 4], [5, 6]], [[1, 2]]]
    assert column.to_padded().tolist() == [[[1, 2], [0, 0]], [[3, 4], [5, 6]]]


def test_no_rows(array):
    column = build(ROWS, array)[:0]
    indices, _, shape = column.to_coo()
    assert (column.to_padded().shape, indices.shape, shape, column.tolist()) == ((0, 0), (0, 2), (0, 0), [])


def test_moving_to_a_device():
    moved = build(NESTED, torch.as_tensor).to("meta")
    assert {each.device.type for each in (moved.offsets, moved.values.offsets, moved.values.values)} == {"meta"}
    assert build(WORDS, torch.as_tensor).to("cpu").tolist() == WORDS
    with pytest.raises(ValueError, match='to="torch"'):
        build(ROWS).to("cpu")


def test_bytes_to_arrow():
    column = hr.Bytes.from_list([*STRINGS, "é"])
    for part in (column, column[1:4], column[:0]):
        part.to_arrow().validate(full=True)
        assert part.to_arrow().to_pylist() == part.tolist()
    assert column[4] == "é".encode()


def test_numpy_keeps_the_zeros_that_end_a_string():
    column = hr.Bytes.from_list(STRINGS)
    assert np.asarray(column).tolist() == STRINGS
    assert np.asarray(hr.Ragged(column, [0, 2, 4])).tolist() == [STRINGS[:2], STRINGS[2:]]
    assert np.isin(column, [b"ab", b"c"]).tolist() == [True, False, False, False]


def test_a_ragged_made_from_lists_is_checked():
    assert hr.Ragged([1, 2, 3], [0, 1, 3]).to_padded().tolist() == [[1, 0], [2, 3]]
    assert hr.Ragged([b"a\0", "b"], [0, 2]).tolist() == [[b"a\0", b"b"]]
    for offsets in ([], [1, 3], [0, 2], [0, 2, 1, 3], [0.0, 3.0]):
        with pytest.raises(ValueError, match="offsets must be"):
            hr.Ragged([1, 2, 3], offsets)


@pytest.mark.parametrize("wanted", [b"a", "a", "é", b"", b"a\0", "absent", bytearray(b"ab"), np.str_("b")])
def test_bytes_compare_row_by_row_with_one_string(wanted):
    strings = [b"a", b"b", b"", b"a\0", b"ab", "é".encode(), b"a", b""]
    column = hr.Bytes.from_list([b"cut", *strings])[1:]
    expected = [each == (wanted.encode() if isinstance(wanted, str) else wanted) for each in strings]
    assert (column == wanted).tolist() == (~(column != wanted)).tolist() == expected
    assert (wanted in column) == any(expected)


def test_bytes_compare_row_by_row_with_as_many_strings():
    column, others = hr.Bytes.from_list(["a", "bc", "", "de"]), ["a", "bd", "", "d"]
    for form in (others, np.array(others), hr.Bytes.from_list(others)):
        assert (column == form).tolist() == [True, False, True, False]
    assert (column[:0] == "a").tolist() == []
    assert {column: 1}[column] == 1
    with pytest.raises(ValueError, match="4 strings cannot be compared row by row with 2"):
        column.__eq__(["a", "bc"])


def test_bytes_decode_to_text():
    assert hr.Bytes.from_list(["né", "", "a\0"]).decode() == ["né", "", "a\0"]
    assert hr.Bytes.from_list([b"n\xe9"]).decode("latin-1") == ["né"]
    with pytest.raises(UnicodeDecodeError):
        hr.Bytes.from_list([b"\xc3", b"\xa9"]).decode()
