import json

from support import wire

import headrace as hr


def test_sound_files_pass(command, clicks):
    assert command.text("verify", clicks).startswith("OK: 1,000 records in 4 files")


def test_each_damaged_file_is_named_and_the_rest_are_counted(command, clicks):
    first, cut, third, junk = sorted(clicks.iterdir())
    cut.write_bytes(cut.read_bytes()[:-3])
    junk.write_bytes(b"not data at all, in any format that is known")
    result = command.run("verify", clicks)
    assert result.status == 1
    assert [line.split(",")[0].split(":")[0] for line in result.out.splitlines()] == [str(cut), str(junk)]
    assert result.err.startswith("error: Damage in 1 of 4 files. No readable format in 1 of 4 files;")
    report = json.loads(command.run("verify", clicks, "--json").out)
    sound = {file["path"]: file["records"] for file in report["files"] if not file["problems"]}
    assert (report["ok"], sound) == (False, {str(first): 250, str(third): 250})


def test_a_missing_or_empty_shard_fails_and_a_chosen_subset_passes(command, clicks):
    first, *_, last = sorted(clicks.iterdir())
    last.unlink()
    result = command.run("verify", clicks)
    assert result.status == 1 and f"1 of 4 shards are missing, the first being {last}" in result.out
    assert result.err == "error: Some data is missing; 750 records can be read.\n"
    assert command.text("verify", f"{clicks}/*-0000[0-2]-of-*").startswith("OK: 750 records")
    (clicks / "extra.parquet").touch()
    report = json.loads(command.run("verify", first, clicks / "extra.parquet", "--json").out)
    assert not report["ok"] and report["missing"][0].startswith(f"{clicks}/extra.parquet is empty")


def test_several_splits_are_told_but_are_no_damage(command, tmp_path):
    for split in ("train", "eval"):
        wire.write_ids(tmp_path / f"Split-{split}", [2])
    result = command.run("verify", tmp_path, "--json")
    [warning] = json.loads(result.out)["warnings"]
    assert (result.status, result.err) == (0, f"warning: {warning}\n")
    assert "'Split-eval' (1), 'Split-train' (1). Choose one with --pattern" in warning


def test_a_flipped_bit_is_found_where_the_format_has_checksums(command, tmp_path):
    for name in ("a.tfrecord", "b.tfrecord.gz", "c.parquet", "d.block.gz", "e.lzo"):
        hr.write(tmp_path / name, [{"id": id * 7919} for id in range(3000)])
        data = bytearray((tmp_path / name).read_bytes())
        data[len(data) // 2] ^= 4
        (tmp_path / name).write_bytes(data)
    report = json.loads(command.run("verify", tmp_path, "--json").out)
    assert [bool(file["problems"]) for file in report["files"]] == [True] * 5
    assert len(report["files"][2]["problems"]) == 1  # and not one for each row that is lost


def test_a_record_with_a_sound_checksum_must_still_parse(command, tmp_path):
    wire.write_records(tmp_path / "a", [{"id": 0}])
    wire.write_records(tmp_path / "b", [{"id": 1}, b"\x0a\x7f", {"id": 3}])
    result = command.run("verify", tmp_path)
    assert (result.status, result.out) == (1, f"{tmp_path}/b, record 1 (byte 31): the record cannot be parsed.\n")


def test_files_of_other_messages_are_sound(command, tmp_path):
    wire.write_records(tmp_path / "a", [b"\xff"] * 3)
    assert "3 of them are of an unknown message type" in command.text("verify", tmp_path)


def test_other_commands_stop_at_damage_or_pass_over_it(command, tmp_path):
    path = wire.write_ids(tmp_path / "data", [9]) / "part-00000"
    data = bytearray(path.read_bytes())
    data[31 + 20] ^= 1
    path.write_bytes(data)
    for arguments in (["inspect", path], ["head", path], ["count", path], ["convert", path, tmp_path / "copy"]):
        line = command.error(*arguments)
        assert f"{path}, record 1 (byte 31)" in line and "--skip-corrupt" in line
        result = command.run(*arguments, "--skip-corrupt")
        assert result.status == 0 and result.err.startswith(f"warning: {path}, byte 31")
    assert hr.dataset(tmp_path / "copy").count() == 8


def test_the_corpus_is_described_and_verified(command, corpus):
    files = [*corpus.glob("parquet/**/*.parquet"), *corpus.glob("tfrecord/**/*.tfr*"), *corpus.glob("block/*.lzo")]
    assert len(files) > 25
    for path in files:
        count = int(command.text("count", path))
        assert command.json("verify", path)["records"] == command.json("inspect", path)["records"] == count
        command.text("inspect", path)
        if path.suffix == ".parquet":
            assert len(command.text("head", path, "--json").splitlines()) == min(count, 3)
