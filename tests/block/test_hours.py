from datetime import date, datetime

import pytest

import headrace as hr

HOURS = ["2023/12/31/22", "2023/12/31/23", "2024/01/01/01", "2024/01/01/23", "2024/01/02/00"]


@pytest.fixture
def base(tmp_path):
    for index, hour in enumerate(HOURS):
        (tmp_path / hour).mkdir(parents=True)
        hr.write(tmp_path / hour / "part-0.lzo", {"id": [index]})
    (tmp_path / "2024/01/01/02").mkdir()
    (tmp_path / "2024/01/01/02/_SUCCESS").touch()
    return tmp_path


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2023-12-31T23", "2024-01-01T23", [1, 2, 3]),
        (datetime(2023, 12, 31, 22, 59), datetime(2024, 1, 1, 1, 1), [0, 1, 2]),
        ("2024-01-01", "2024-01-01", [2, 3]),
        ("20240101", "20240101", [2, 3]),
        ("2023123123", "2024010101", [1, 2]),
        ("202312312330", "20240101013000", [1, 2]),
        (date(2023, 12, 1), date(2024, 1, 31), [0, 1, 2, 3, 4]),
        ("2024-01-01T01:00+02:00", "2023-12-31T20:00-05:00", [1, 2]),
    ],
)
def test_both_ends_are_included_and_gaps_passed_over(base, start, end, expected):
    folders = hr.hourly_folders(base, start, end)
    assert folders == [str(base / HOURS[index]) for index in expected]
    assert hr.dataset(folders, ["id"]).load()["id"].tolist() == expected


def test_another_layout(base):
    found = hr.hourly_folders(f"{base}/", "2024-01-01", "2024-01-05", layout="%Y/%m/%d")
    assert found == [str(base / "2024/01/01"), str(base / "2024/01/02")]


def test_in_a_given_file_system(base):
    from pyarrow import fs

    filesystem = fs.SubTreeFileSystem(str(base.parent), fs.LocalFileSystem())
    folders = hr.hourly_folders(base.name, "2024-01-01", "2024-01-01", filesystem=filesystem)
    assert hr.dataset(folders, ["id"], filesystem=filesystem).load()["id"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("2024-01-01T02", "2024-01-01T22", "no data files in any folder from 2024/01/01/02 to 2024/01/01/22"),
        ("2024-01-02", "2024-01-01", "is after end"),
        ("20240101103", "2024-01-02", "start must be a time"),
        ("2024010125", "2024-01-02", "start must be a time"),
        ("yesterday", "2024-01-01", "start must be a time"),
        ("2024-01-01", 2024, "end must be a datetime"),
    ],
)
def test_bad_times(base, start, end, message):
    with pytest.raises((hr.HeadraceError, TypeError), match=message):
        hr.hourly_folders(base, start, end)
