import gzip
import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.json
import pytest
from support.containers import json_lines, saved

import headrace as hr

ROWS = [
    {"id": 1, "text": 'a\n"é"', "user": {"age": 31.5, "tags": ["x", "y"]}, "items": [{"n": 1}, {"n": 2}], "ok": True},
    {"id": 2**53 + 1, "text": "2024-05-01", "user": {"age": None, "tags": []}, "items": [], "ok": False},
]


def loaded(path, features=None, **options):
    return {name: column.tolist() for name, column in hr.dataset(path, features, **options).load().items()}


def test_nested_fields_lists_and_nulls_load_without_specs(tmp_path):
    path = saved(tmp_path / "a.jsonl", json_lines(ROWS))
    found = loaded(path)
    assert math.isnan(found["user.age"].pop())
    assert found == {
        "id": [1, 2**53 + 1],
        "text": ['a\n"é"'.encode(), b"2024-05-01"],
        "user.age": [31.5],
        "user.tags": [[b"x", b"y"], []],
        "items.n": [[1, 2], []],
        "ok": [True, False],
    }
    assert list(hr.dataset(path).rows()) == ROWS
    assert list(hr.dataset(path, ["user.tags"]).rows()) == [{"user.tags": ["x", "y"]}, {"user.tags": []}]
    assert list(hr.dataset(path).records()) == json_lines(ROWS).splitlines()


def test_the_numbers_that_python_writes_beyond_json_are_read(tmp_path):
    rows = [
        {"x": x, "in": {"list": [1.0, x, -2.0]}, "text": 'NaN, "Infinity]'}
        for x in (0.0, math.nan, math.inf, -math.inf, None)
    ]
    path = saved(tmp_path / "a.jsonl", json_lines([*rows, {"x": 3.0, "in": None, "text": ""}]))
    assert json_lines(hr.dataset(path).rows()) == path.read_bytes()
    assert str(loaded(path, {"x": hr.Fixed("float32", default=7)})["x"]) == "[0.0, nan, inf, -inf, 7.0, 3.0]"


def test_specs_choose_the_dtype(tmp_path):
    rows = [{"n": 1, "big": 2**64 - 1, "at": "2024-05-01T10:00:00Z", "a.b": [[1, 2], [3, 4]], "flag": 1}]
    features = {
        "x": hr.Fixed("float32", key="n"),
        "big": hr.Fixed("uint64"),
        "at": hr.Fixed("datetime64[s]"),
        "a.b": hr.Fixed("int8", (2, 2)),
        "flag": hr.Fixed("bool"),
    }
    found = hr.dataset(saved(tmp_path / "a.jsonl", json_lines(rows)), features).load()
    assert [column.dtype.name for column in found.values()] == [spec.dtype for spec in features.values()]
    assert (found["big"][0], str(found["at"][0])) == (2**64 - 1, "2024-05-01T10:00:00")
    assert (found["x"][0], found["a.b"].tolist(), found["flag"][0]) == (1, [[[1, 2], [3, 4]]], True)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"}\n", b"}\r\n"),
        lambda text: text.replace(b"}\n", b"}\r"),
        lambda text: text.replace(b"}\n", b"} \t\n\n  "),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"}\n{", b"}\n\xef\xbb\xbf{"),
        lambda text: b"\n" + text.rstrip(),
        gzip.compress,
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "part-00000"])
def test_a_file_as_people_save_it(tmp_path, resave, name):
    saved(tmp_path / name, resave(json_lines(ROWS)))
    assert list(hr.dataset(tmp_path).rows()) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(ROWS), "one JSON array"),
        (json.dumps(ROWS, indent=1), "one JSON array"),
        (json.dumps(ROWS[0], indent=1), "over several lines"),
        (json_lines(ROWS).decode().encode("utf-16"), "UTF-16"),
        ('{"text": "é"}\n'.encode("cp1252"), "not UTF-8"),
    ],
)
def test_other_json_is_named(tmp_path, content, cause):
    with pytest.raises(hr.CorruptDataError, match=cause):
        hr.dataset(saved(tmp_path / "a.json", content)).load()


@pytest.fixture
def late(tmp_path):
    """Its last lines lie beyond the sample, and have fields that no other does."""
    rows = [{"id": id, "pad": "x" * 5000, "user": {"age": id}} for id in range(900)]
    rows += [
        {"id": 900, "pad": "", "user": {"age": 1, "tags": ["new"]}, "score": [0.5, 1]},
        {"id": 901, "pad": "", "user": {"age": 1}, "score": 2},
    ]
    return saved(tmp_path / "a.jsonl", json_lines(rows))


@pytest.mark.filterwarnings("ignore:None of the")
def test_a_field_that_appears_late_is_read_if_declared(late):
    found = loaded(late, {"user.tags": hr.VarLen("bytes"), "score": hr.VarLen("float32")})
    assert found == {"user.tags": [[]] * 900 + [[b"new"], []], "score": [[]] * 900 + [[0.5, 1], [2]]}


@pytest.mark.parametrize("to", ["numpy", "arrow"])
def test_a_field_that_appears_late_is_told_if_not(late, to):
    with pytest.warns(UserWarning, match="none of the records sampled") as caught:
        assert len(hr.dataset(late).load(to=to)["id"]) == 902
    assert {str(each.message).split("'")[1] for each in caught} == {"user.tags", "score"}


BAD_LINES = {
    b'{"id": 7': "not valid JSON",
    b'{"id": 7}{"id": 8}': "not valid JSON",
    b'{"id": 7,}': "not valid JSON",
    b'{"id": 7, "x": {}': "not valid JSON",
    b"[7]": "not a JSON object",
    b"null": "not a JSON object",
    b'{"id": 7, "x": "\xff"}': "not UTF-8",
    b'{"id": 7, "id": 8}': "pyarrow refuses",
    b'{"id": NaN}': "holds nan",
    b'{"id": 7.5}': "holds 7.5, which cannot be read as int64",
    b'{"id": 9223372036854775808}': "cannot be read as int64",
    b'{"id": "7"}': "holds bytes values",
    b'{"id": [7, 8]}': "holds 2",
    b'{"id": [7, "8"]}': "both numbers and text",
    b'{"id": {"a": 7}}': "has fields",
    b'{"id": null}': "'id' is",
    b'{"id": ' + b"[" * 100_000 + b"]" * 100_000 + b"}": "nested too deeply",
}


@pytest.mark.parametrize("line", BAD_LINES, ids=range(len(BAD_LINES)))
def test_a_bad_line_is_located(tmp_path, line):
    before = json_lines({"id": id} for id in range(5))
    path = saved(tmp_path / "a.jsonl", before + line + b'\n{"id": 5}\n')
    with pytest.raises(
        (hr.CorruptDataError, hr.SchemaError), match=rf"record 5 \(byte 50\).*{BAD_LINES[line]}"
    ) as caught:
        loaded(path, {"id": hr.Fixed("int64")})
    assert (caught.value.path, caught.value.offset) == (str(path), len(before))


@pytest.mark.filterwarnings("ignore:.*Passed over")
@pytest.mark.parametrize("shuffle", [False, True])
def test_bad_lines_are_skipped_and_counted(tmp_path, shuffle):
    lines = b"".join(b'{"id": %d}\n%s\n' % each for each in enumerate(BAD_LINES))
    data = hr.dataset(saved(tmp_path / "a.jsonl", lines), {"id": hr.Fixed("int64")}, on_corrupt="skip")
    loader = hr.Loader(data, 4, shuffle=shuffle)
    assert sorted(id for batch in loader for id in batch["id"]) == list(range(len(BAD_LINES)))
    assert loader.stats()["skipped"] == len(BAD_LINES)


def test_a_field_of_two_kinds_needs_a_spec(tmp_path):
    with pytest.raises(hr.SchemaError, match="'x' holds both numbers and text"):
        loaded(saved(tmp_path / "a.jsonl", json_lines([{"x": 1}, {"x": "n/a"}])))


def test_a_cut_gzip_stream_is_an_error_even_at_a_line_end(tmp_path):
    with pytest.raises(hr.CorruptDataError, match="truncated"):
        loaded(saved(tmp_path / "a.jsonl.gz", gzip.compress(json_lines(ROWS))[:-8]))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_line_over_the_limit_is_refused(tmp_path, monkeypatch, compress):
    monkeypatch.setenv("HEADRACE_MAX_RECORD_BYTES", "1000")
    path = saved(tmp_path / "a.jsonl", compress(json_lines([{"x": "a"}, {"x": "a" * 2000}])))
    with pytest.raises(hr.CorruptDataError, match=r"byte 11.*HEADRACE_MAX_RECORD_BYTES"):
        loaded(path, on_corrupt="skip")


def test_partition_folders_and_origins(tmp_path):
    saved(tmp_path / "day=3" / "a.jsonl", json_lines([{"id": 0}, {"id": 1, "day": 9}]))
    saved(tmp_path / "day=4" / "lang=en" / "a.jsonl", json_lines([{"id": 2}]))
    assert loaded(tmp_path) == {"id": [0, 1, 2], "day": [3, 9, 4], "lang": [[], [], [b"en"]]}
    assert loaded(tmp_path, {"at": hr.Origin()}) == {"at": [[0, 0], [0, 10], [1, 0]]}


@pytest.mark.parametrize("name", ["stats.json", "extra.jsonl", "extra.csv"])
@pytest.mark.filterwarnings("ignore:.*Passed over")
def test_text_beside_record_shards_is_not_read_as_more_of_them(tmp_path, name):
    hr.write(tmp_path / "train.tfrecord", {"id": np.arange(3)})
    saved(tmp_path / name, "id\n" + "7\n" * 100 if name.endswith("csv") else json_lines([{"id": 7}] * 100))
    assert loaded(tmp_path, on_corrupt="skip") == {"id": [0, 1, 2]}
    if name != "stats.json":
        with pytest.raises(hr.CorruptDataError, match=f"{name}.*among TFRecord files"):
            loaded(tmp_path)


def test_source_code_matches_json_and_pyarrow(corpus):
    path = corpus / "jsonl/openai_human-eval/HumanEval.jsonl.gz"
    assert list(hr.dataset(path).rows()) == list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    assert hr.dataset(path).load(to="arrow") == pa.json.read_json(path)


def without(value, gone):
    """What is left of a JSON value without nulls, and without the fields named `gone`."""
    if isinstance(value, dict):
        return {key: without(each, gone) for key, each in value.items() if each is not None and key not in gone}
    return [without(each, gone) for each in value] if isinstance(value, list) else value


def test_lists_that_mix_kinds_are_left_out_with_a_warning_and_the_rest_matches_json(corpus):
    path = corpus / "jsonl/lhotse-speech_lhotse/cuts.000000.jsonl.gz"
    expected = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    with pytest.warns(UserWarning, match=r"'supervisions.alignment.word' holds both numbers and text") as caught:
        rows, columns = list(hr.dataset(path).rows()), loaded(path)
    assert all("alignment" in str(each.message) for each in caught)
    assert without(rows, ()) == without(expected, ["alignment"])
    assert columns["supervisions.start"] == [[each["start"] for each in row["supervisions"]] for row in expected]


@pytest.mark.parametrize("name", ["a.csv.jsonl", "new.tab-clicks.json"])
def test_the_last_extension_tells_the_format(tmp_path, name):
    assert loaded(saved(tmp_path / name, json_lines([{"a": 1}, {"a": 2}]))) == {"a": [1, 2]}


def test_a_field_of_two_kinds_is_not_said_to_be_absent(tmp_path, recwarn):
    path = saved(tmp_path / "a.jsonl", json_lines([{"a": 1}, {"a": "x"}]))
    assert loaded(path, {"a": hr.VarLen("int64")}, on_corrupt="skip") == {"a": [[1]]}
    (warning,) = recwarn
    assert "sampled" not in str(warning.message)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_field_that_one_line_lacks_is_not_said_to_be_absent_from_the_file(tmp_path, batch_size):
    path = saved(tmp_path / "a.jsonl", '{"id": 1}\n{"id": 2, "x": 3}\n')
    with pytest.raises(hr.SchemaError, match="'x' is missing or null"):
        list(hr.Loader(hr.dataset(path, {"x": hr.Fixed("int64")}), batch_size))


@pytest.mark.parametrize("longest", [3000, 600_000, 1_500_000])
def test_lines_of_any_length_among_many(tmp_path, longest):
    rows = [{"id": id, "x": [id / 2], "text": "a" * (longest if id % 400 == 150 else 2000)} for id in range(1000)]
    rows[700]["x"].append(math.inf)
    assert list(hr.dataset(saved(tmp_path / "a.jsonl", json_lines(rows))).rows()) == rows


@pytest.mark.parametrize("nest", [lambda x: x, lambda x: [0.5, x], lambda x: [{"y": x}]], ids=["flat", "list", "deep"])
@pytest.mark.parametrize("place", [1, 90_000], ids=["sampled", "late"])
def test_an_integer_is_not_rounded_to_fit_an_inferred_float(tmp_path, nest, place):
    rows = [{"id": 2**60 + 1, "x": nest(x)} for x in [0.5] * place + [-(2**53) - 1]]
    data = hr.dataset(saved(tmp_path / "a.jsonl", json_lines(rows)))
    for read in (data.load, lambda: list(data.rows())):
        with pytest.raises(hr.SchemaError, match=f"record {place} .*holds -9007199254740993 among floats"):
            read()


def test_large_numbers_that_lose_nothing_or_were_declared_as_floats_are_read(tmp_path):
    rows = [{"id": 2**60 + 1, "x": x} for x in (0.5, 1e300, 2**60, math.inf)]
    assert list(hr.dataset(saved(tmp_path / "a.jsonl", json_lines(rows))).rows()) == rows
    assert loaded(tmp_path / "a.jsonl", {"id": hr.Fixed("float64")}) == {"id": [2.0**60] * 4}


LONG = "é\n" * 400_000


@pytest.mark.parametrize(
    "features",
    [
        ["id", "text", "user.tags", "items.n", "grid"],
        {"at": hr.Fixed("datetime64[s]"), "user.age": hr.Fixed("float32", default=1), "ok": hr.Fixed("bool")},
        {"absent": hr.Fixed("int8", default=3)},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*absent")
def test_a_long_line_gives_what_a_short_one_does(tmp_path, features):
    more = {"at": "2024-05-01T10:00:00Z", "grid": [[1.5, math.inf], [], [2]], "nothing": {}}
    found = []
    for filler in ("", LONG):
        path = saved(tmp_path / f"{len(filler)}.jsonl", json_lines(row | more | {"filler": filler} for row in ROWS))
        columns, rows = loaded(path, features), list(hr.dataset(path).rows())
        assert [row.pop("filler") for row in rows] == [filler] * 2
        found.append((repr(columns | {"filler": None}), rows))
    assert found[0] == found[1]


def test_a_long_list_of_numbers(tmp_path):
    rows = [{"tokens": list(range(length))} for length in (3, 409_600, 300_001, 0)]
    assert list(hr.dataset(saved(tmp_path / "a.jsonl", json_lines(rows))).rows()) == rows


@pytest.mark.parametrize("value", [7.5, 2**63, "7", [7, "8"], {"a": 7}, None], ids=repr)
def test_a_long_line_is_refused_as_a_short_one_is(tmp_path, value):
    messages = set()
    for filler in ("", LONG):
        path = saved(tmp_path / "a.jsonl", json_lines([{"id": 1}, {"id": value, "filler": filler}]))
        with pytest.raises(hr.SchemaError) as caught:
            loaded(path, {"id": hr.Fixed("int64")})
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("other", [r'"a\ud83d"', "1e400", "[" * 200 + "]" * 200], ids=["surrogate", "huge", "deep"])
def test_a_field_that_is_not_wanted_cannot_spoil_a_line(tmp_path, other):
    path = saved(tmp_path / "a.jsonl", b'{"id": 0}\n{"id": 1, "other": %s}\n{"id": 2}\n' % other.encode())
    assert loaded(path, ["id"]) == loaded(path, {"id": hr.Fixed("int64")}) == {"id": [0, 1, 2]}


def test_half_of_a_character_is_named(tmp_path):
    path = saved(tmp_path / "a.jsonl", b'{"text": "\\ud83d\\ude00"}\n{"text": "cut \\ud83d"}\n')
    with pytest.raises(hr.SchemaError, match=r"record 1 .*'text' holds '\\ud83d', which is half of a character"):
        loaded(path)


@pytest.mark.parametrize("inside", ["counts.", ""])
def test_an_object_that_is_a_map_gives_only_the_keys_that_are_named(tmp_path, inside):
    maps = [{f"word{id}": id, "the": 1} for id in range(3000)]
    rows = [{"id": id} | ({"counts": counts} if inside else counts) for id, counts in enumerate(maps)]
    path = saved(tmp_path / "a.jsonl", json_lines(rows))
    with pytest.raises(hr.SchemaError, match=r"more than 1,000 different keys, most of them rare.*features"):
        loaded(path)
    assert loaded(path, ["id"]) == {"id": list(range(3000))}
    assert loaded(path, [f"{inside}the"]) == {f"{inside}the": [1] * 3000}
    assert loaded(path, {f"{inside}word2": hr.Fixed("int64", default=0)})[f"{inside}word2"] == [0, 0, 2] + [0] * 2997
    saved(tmp_path / "b.jsonl", path.read_bytes().replace(b"word", b"other"))
    assert list(hr.dataset(tmp_path, [f"{inside}word2"]).features) == [f"{inside}word2"]


def test_many_keys_that_all_records_have_are_columns(tmp_path):
    path = saved(tmp_path / "a.jsonl", json_lines([{f"x{n}": id for n in range(1100)} for id in range(20)]))
    assert list(loaded(path).values()) == [list(range(20))] * 1100
