import pytest
from support.clock import PlantedClock

import headrace as hr
from headrace._storage.compression import deflate


def test_bench_reports_a_rate_its_stages_and_advice(command, clicks):
    report = command.json("bench", clicks, "--seconds", 0.1, "-b", 100, "--threads", 1, "--interleave", 2, "-f", "id")
    assert report["records_per_second"] == pytest.approx(report["records"] / report["elapsed_seconds"])
    assert report["records"] > 0 and report["records"] % 100 == 0 and report["elapsed_seconds"] >= 0.1
    assert report["seconds"]["decode"] > 0 and report["bottleneck"] in report["seconds"] and report["advice"]
    labels = [line.split()[0] for line in command.words("bench", clicks, "--seconds", 0, "--no-shuffle") if line]
    assert {"Rate", "Stage", "decode", "Bottleneck", "Advice"} <= set(labels)


def test_bench_names_decompression_when_that_takes_longest(command, tmp_path, monkeypatch):
    hr.write(tmp_path / "a.gz", [b"record"] * 40)
    PlantedClock(monkeypatch).slow_down(deflate._Fetcher, "read_into")  # before its own timing starts
    report = command.json("bench", tmp_path, "--raw", "--no-shuffle", "-b", 8, "--seconds", 3)
    assert report["bottleneck"] == "inflate" and "uncompressed" in report["advice"]
