import gzip
import random

import pyarrow as pa
import pyarrow.csv
import pytest
from support.containers import csv_text, saved

import headrace as hr

CLEAN = 'id,price,city\n1,1.5,Zürich\n2,,"Oslo, ""old"" town"\n3,20.25,\n'
ROWS = [
    {"id": 1, "price": 1.5, "city": "Zürich"},
    {"id": 2, "price": None, "city": 'Oslo, "old" town'},
    {"id": 3, "price": 20.25, "city": None},
]


def written(**options):
    return csv_text(ROWS, list(ROWS[0]), **options).decode()


def rows_of(path, features=None, **options):
    return list(hr.dataset(path, features, format=hr.CSV(**options) if options else None).rows())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n") + "\x1a",
        "\ufeff" + CLEAN,
        "\ufeff" + written(quoting=1),
        "\n,,\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        *(written(delimiter=each) for each in ";\t|"),
        '"id", "price", "city"\n1, "1.5", Zürich\n2, , "Oslo, ""old"" town"\n3, 20.25, \n',
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_a_file_as_people_and_spreadsheets_save_it(tmp_path, content):
    assert rows_of(saved(tmp_path / "a.csv", content)) == ROWS


@pytest.mark.parametrize(
    ("content", "advice", "options"),
    [
        ("Sales report\n\n" + CLEAN, "title.*skip_rows=2", {"skip_rows": 2}),
        ('The 5" report,,\r\n,,\r\n' + CLEAN, "title.*skip_rows=2", {"skip_rows": 2}),
        ("sep=;\n" + written(delimiter=";"), "title.*skip_rows=1", {"skip_rows": 1}),
        (CLEAN.partition("\n")[2], "not a header.*names=", {"names": list(ROWS[0])}),
        (CLEAN.replace("price", "id"), "two columns.*names=", {"names": list(ROWS[0]), "skip_rows": 1}),
        (written(delimiter=";").replace(".", ","), "decimal=','", {"decimal": ","}),
        (CLEAN.replace("1.5", '"1,5"').replace("20.25", '"20,25"'), "decimal=','", {"decimal": ","}),
        (CLEAN.replace("2,,", "2,NA,"), r"nulls=\('', 'NA'\)", {"nulls": ["", "NA"]}),
        (CLEAN.replace("2,,", "2, ,"), r"nulls=\('', ' '\)", {"nulls": ["", " "]}),
        (CLEAN.encode("cp1252"), "encoding=", {"encoding": "cp1252"}),
        (written(delimiter="\t").encode("utf-16"), 'encoding="utf-16"', {"encoding": "utf-16"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_file_that_is_ambiguous_names_the_option_that_reads_it(tmp_path, content, advice, options):
    path = saved(tmp_path / "a.csv", content)
    with pytest.raises((hr.HeadraceError, UserWarning), match=advice):
        rows_of(path)
    assert rows_of(path, **options) == ROWS


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9007199254740993", "-1"], [2**53 + 1, -1]),
        (["18446744073709551615", "0"], [2**64 - 1, 0]),
        (["1e-05", "2", "-.5", "inf"], [1e-5, 2, -0.5, float("inf")]),
        (["True", "false"], [True, False]),
        *[(cells, cells) for cells in (["007", "12"], ["0x1F", "12"], ["12e3", "4567"], ["68fd1e64", "05db9164"])],
        *[(cells, cells) for cells in (["18446744073709551616"], ["9007199254740993", "0.5"], ["+4791", "1"])],
    ],
)
@pytest.mark.filterwarnings("ignore:.*read as text")
def test_a_column_is_numbers_only_if_nothing_is_lost(tmp_path, cells, expected):
    found = [row["x"] for row in rows_of(saved(tmp_path / "a.csv", "\n".join(["x", *cells])))]
    assert (found, type(found[0])) == (expected, type(expected[0]))


@pytest.mark.parametrize("cell", ["007", "0x1F", '"007"', " 007"])
def test_a_code_beyond_the_sample_is_not_turned_into_a_number(tmp_path, cell):
    path = saved(tmp_path / "a.csv", "id,pad\n" + f"1,{'x' * 5000}\n" * 900 + f"{cell},x\n")
    with pytest.raises(hr.SchemaError, match=r"record 900.*leading zero"):
        hr.dataset(path).load()
    assert hr.dataset(path, {"id": hr.Fixed("bytes")}).load()["id"][-1] == cell.strip('"').encode()


@pytest.mark.parametrize("cell", ["9007199254740993", "-12345678901234567891", " 9007199254740993"])
def test_a_long_integer_beyond_the_sample_is_not_rounded_unless_declared(tmp_path, cell):
    path = saved(tmp_path / "a.csv", "x,pad\n" + f"0.5,{'x' * 5000}\n" * 900 + f"1e20,x\nnan,x\n{cell},x\n")
    with pytest.raises(hr.SchemaError, match=r"record 902.*may round"):
        hr.dataset(path).load()
    assert hr.dataset(path, {"x": hr.Fixed("float64")}).load()["x"][-1] == float(cell)


def test_a_code_after_a_space_is_not_turned_into_a_number(tmp_path):
    with pytest.raises(hr.SchemaError, match=r"record 900.*leading zero"):
        hr.dataset(saved(tmp_path / "a.csv", "pad, id\n" + f"{'x' * 5000}, 1\n" * 900 + "x, 007\n")).load()


@pytest.mark.parametrize("content", ["ok   ,day\ntrue ,2024-05-01 \n", "n, ok, day\n1, true, 2024-05-01\n"])
def test_spaces_around_booleans_and_times_are_passed_over(tmp_path, content):
    path = saved(tmp_path / "a.csv", content)
    assert rows_of(path)[0]["ok"] is True
    assert str(rows_of(path, {"day": hr.Fixed("datetime64[D]")})[0]["day"]) == "2024-05-01"


def test_the_encoding_is_blamed_even_if_no_row_can_be_read(tmp_path):
    with pytest.raises(hr.SchemaError, match="encoding="):
        rows_of(saved(tmp_path / "a.csv", "id,city\n1,Zürich\n".encode("cp1252")))


def test_specs_choose_the_dtype_and_fill_empty_cells(tmp_path):
    path = saved(tmp_path / "day_0", "007\t\t2024-05-01\t1\n8\t0.5\t2024-05-02\t0\n")
    features = {
        "a": hr.Fixed("int16"),
        "b": hr.Fixed("float32", default=-1),
        "c": hr.Fixed("datetime64[D]"),
        "d": hr.Fixed("bool"),
    }
    with pytest.raises(hr.CorruptDataError, match='pass format="csv"'):
        hr.dataset(path, features).load()
    found = hr.dataset(path, features, format=hr.CSV(names=list("abcd"))).load()
    assert [column.dtype.name for column in found.values()] == [spec.dtype for spec in features.values()]
    assert [str(column[0]) for column in found.values()] == ["7", "-1.0", "2024-05-01", "True"]


def test_files_may_differ_in_the_order_and_number_of_their_columns(tmp_path):
    saved(tmp_path / "a.csv", "id,n\n" + "".join(f"{id},{id + 1}\n" for id in range(50)))
    saved(tmp_path / "b.tsv", "n\tmore\tid\n" + "".join(f"{id + 1}\tx\t{id}\n" for id in range(50, 99)))
    (batch,) = hr.Loader(hr.dataset(tmp_path), 99, shuffle=True)
    assert sorted(batch["id"]) == list(range(99)) and (batch["n"] == batch["id"] + 1).all()
    assert batch["more"].tolist() == [[b"x"] * (id >= 50) for id in batch["id"].tolist()]


def test_a_cell_may_hold_a_zero_byte(tmp_path):
    assert rows_of(saved(tmp_path / "a.csv", "id,text\n1,a\0b\n")) == [{"id": 1, "text": "a\0b"}]
    assert rows_of(saved(tmp_path / "b.csv", "n\na\0b\n")) == [{"n": "a\0b"}]


def test_one_odd_cell_among_numbers_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="'x' is read as text, since it holds '#DIV/0!'"):
        rows_of(saved(tmp_path / "a.csv", "x\n1.5\n#DIV/0!\n2\n"))


def test_what_pandas_writes_without_names(tmp_path):
    assert rows_of(saved(tmp_path / "a.csv", ",0,1\n0,5,6\n")) == [{"_0": 0, "0": 5, "1": 6}]


def test_tsv_without_quoting_keeps_its_quotes(tmp_path):
    path = saved(tmp_path / "a.tsv", 'text\tlabel\n"Go," she said\t1\n"Why\t0\n')
    assert [row["text"] for row in rows_of(path)] == ['"Go," she said', '"Why']


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("9,a,b", "has 3 cells"),
        ("9", "has 1 cell"),
        ("x,a", "holds 'x'"),
        ('9,"a', "closing quote"),
        ('9,"a"b', "closing quote"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Passed over")
def test_a_bad_row_is_located_or_skipped_alone(tmp_path, line, problem):
    path, features = saved(tmp_path / "a.csv", f'id,text\n0,a\n1,b\n{line}\n2,c\n3,"d"\n'), {"id": hr.Fixed("int64")}
    with pytest.raises((hr.CorruptDataError, hr.SchemaError), match=rf"record 2 \(byte 16\).*{problem}"):
        rows_of(path, features)
    loader = hr.Loader(hr.dataset(path, features, on_corrupt="skip"), 8)
    assert ([batch["id"].tolist() for batch in loader], loader.stats()["skipped"]) == ([[0, 1, 2, 3]], 1)


def with_late_cell(tmp_path, cell):
    rows = [{"id": id, "text": cell if id in (700, 800) else "x" * 100} for id in range(1000)]
    return hr.dataset(saved(tmp_path / "a.csv", csv_text(rows, ["id", "text"])))


@pytest.mark.parametrize(
    "cell", ["-1,x\n" * 600, '"\n-1,""\n"' * 300, "prose\n" * 30_000], ids=["rows", "quotes", "long"]
)
def test_a_quoted_line_end_never_splits_a_record(tmp_path, cell):
    data = with_late_cell(tmp_path, cell)
    shares = [data.load(rank=rank, world_size=41)["id"].tolist() for rank in range(41)]
    assert [id for share in shares for id in share] == list(range(1000))
    assert sorted(id for batch in hr.Loader(data, 50, shuffle=hr.Shuffle(records=200)) for id in batch["id"]) == list(
        range(1000)
    )


def test_a_long_cell_that_would_pass_for_rows_is_refused_where_a_reader_could_start_inside(tmp_path):
    data = with_late_cell(tmp_path, "-1,x\n" * 30_000)
    assert data.load()["id"].tolist() == list(range(1000))
    with pytest.raises(hr.CorruptDataError, match="interleave"):
        list(hr.Loader(data, 50, shuffle=hr.Shuffle(records=200)))
    assert sum(len(batch["id"]) for batch in hr.Loader(data, 50, shuffle=hr.Shuffle(interleave=16))) == 1000


@pytest.mark.parametrize("seed", range(10))
def test_random_cells_come_back_as_the_csv_module_wrote_them(tmp_path, seed):
    rng = random.Random(seed)
    pieces, names = ["a", ",", '"', "\n", "\r\n", ";", "é", "\t"], ["id", "x", "y"]
    rows = [{"id": id} | {name: "v" + "".join(rng.choices(pieces, k=3)) for name in "xy"} for id in range(50)]
    assert rows_of(saved(tmp_path / "a.csv", csv_text(rows, names, delimiter=rng.choice(",;\t")))) == rows


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "::"},
        {"decimal": ""},
        {"names": ["a", "a"]},
        {"names": "ab"},
        {"skip_rows": -1},
        {"encoding": "hex"},
    ],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        hr.CSV(**options)


def test_the_corpus_matches_pyarrow(corpus):
    path = corpus / "csv/google_yggdrasil-decision-forests/toy.csv"
    expected = pa.csv.read_csv(path, convert_options=pa.csv.ConvertOptions(strings_can_be_null=True))
    assert hr.dataset(path, format=hr.CSV(nulls=["", "NA"])).load(to="arrow") == expected
