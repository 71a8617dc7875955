"""Records that do not fit their specs: the error, and passing over them."""

import pytest
from support.tensorflow_specs import FixedLenSequenceFeature, RaggedFeature, RowLengths, SparseFeature
from support.wire import entry, example, field, frame, ids_of, sequence_example, write_records

import headrace as hr

# A spec, the rest of a sound record, the rest of a bad one, and what the error says.
FAULTS = {
    "missing": (hr.Fixed("int64"), example({"x": 1}), b"", "is missing"),
    "missing string": (hr.Fixed("bytes"), example({"x": b"a"}), b"", "is missing"),
    "count": (hr.Fixed("int64"), example({"x": 1}), example({"x": [1, 2]}), "should hold 1 value but holds 2"),
    "kind": (hr.VarLen("int64"), example({"x": 1}), example({"x": b"a"}), "holds bytes values"),
    "inexact": (hr.Padded("int8"), example({"x": 1}), example({"x": [1, 128]}), "holds 128"),
    "concat": (hr.Concat({"x": hr.Fixed("int8")}, "uint8"), example({"x": 1}), example({"x": -1}), "holds -1"),
    "buffer": (hr.Buffer("int16", 1), example({"x": b"ab"}), example({"x": b"abc"}), "holds 3 bytes"),
    "tensor": (hr.Tensor("int32", ()), example({"x": b"\x08\x03"}), example({"x": b"\xff"}), "not a serialized tensor"),
    "step": (
        hr.Steps(hr.Fixed("int64")),
        sequence_example({}, {"x": [1, 2]}),
        sequence_example({}, {"x": [1, [2, 3], [4, 5]]}),
        r"\(step 1\) should hold 1 value",
    ),
    "sequence": (FixedLenSequenceFeature([2], "int64"), example({"x": [1, 2]}), example({"x": 1}), "multiple of 2"),
    "partition": (
        RaggedFeature("int64", "v", [RowLengths("x")]),
        example({"v": [1, 2], "x": 2}),
        example({"v": [1, 2], "x": 1}),
        "does not fit the 2 values",
    ),
    "sparse": (
        SparseFeature("x", "v", "int64", 9),
        example({"v": 1, "x": 2}),
        example({"v": 1, "x": [2, 3]}),
        "holds 2 indices, but 'v' holds 1",
    ),
}


def records_with(sound, bad, bad_ids, count):
    return [example({"id": id}) + (bad if id in bad_ids else sound) for id in range(count)]


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("name", FAULTS)
def test_an_error_names_the_file_record_offset_and_feature(tmp_path, name, compression):
    spec, sound, bad, message = FAULTS[name]
    records = records_with(sound, bad, {37}, 50)
    write_records(tmp_path / "part-0", records[:10], compression)
    path = write_records(tmp_path / "part-1", records, compression)
    offset = sum(len(frame(record)) for record in records[:37])
    column = "column" if name in ("concat", "partition", "sparse") else "x"
    with pytest.raises(hr.SchemaError, match=rf"part-1, record 37 \(byte {offset}\b.*'x' .*{message}") as raised:
        list(hr.Loader(hr.dataset(tmp_path, {column: spec}), 8, shuffle=True))
    assert (raised.value.path, raised.value.offset, raised.value.feature) == (str(path), offset, "x")


@pytest.mark.parametrize("name", FAULTS)
def test_skip_passes_over_just_the_bad_records(tmp_path, name):
    spec, sound, bad, message = FAULTS[name]
    bad_ids = {0, 7, 8, 49}
    path = write_records(tmp_path / "data", records_with(sound, bad, bad_ids, 50))
    loader = hr.Loader(hr.dataset(path, {"id": hr.Fixed("int64"), "x": spec}, on_corrupt="skip"), 16)
    with pytest.warns(match=f"{message}.*Passed over"):
        batches = list(loader)
    assert ids_of(batches) == [id for id in range(50) if id not in bad_ids]
    assert [len(batch["x"]) for batch in batches] == [16, 16, 14]
    assert loader.stats()["skipped"] == 4


@pytest.mark.parametrize(
    ("bad", "feature"),
    [(b"\x0a\x7f", None), (field(1, entry("id", field(3, b"\x0a\x09"))), "id")],
    ids=["record", "list"],
)
def test_a_malformed_record_with_a_sound_checksum_is_corrupt(tmp_path, bad, feature):
    path = write_records(tmp_path / "data", [{"id": 0}, bad, {"id": 2}])
    with pytest.raises(hr.CorruptDataError, match="data, record 1 ") as raised:
        list(hr.dataset(path).rows())
    assert (raised.value.offset, raised.value.feature) == (len(frame(example({"id": 0}))), feature)
    with pytest.warns(match="Passed over"):
        assert list(hr.dataset(path, on_corrupt="skip").rows()) == [{"id": 0}, {"id": 2}]
