import gzip
import io
import json
import tarfile

import numpy as np
import PIL.Image
import pytest
import webdataset
from support.containers import saved, tar_of

import headrace as hr

CLASSES = {"cls": hr.Fixed("int64")}


def samples(ids, size=10):
    return [member for id in ids for member in ((f"{id}.cls", b"%d\n" % id), (f"{id}.bin", b"x" * size))]


def as_webdataset_reads(path):
    with open(path, "rb") as file:
        members = webdataset.tariterators.tar_file_expander([{"stream": file, "url": ""}])
        found = list(webdataset.tariterators.group_by_keys(members))
    return [
        {name: value for name, value in sample.items() if name == "__key__" or name[:2] != "__"} for sample in found
    ]


def as_we_read(path):
    data = hr.dataset(path)
    rows = hr.dataset(path, {name: hr.VarLen("bytes") for name in data.features}).rows()
    return [
        {name: values[0].decode() if name == "__key__" else values[0] for name, values in row.items() if values}
        for row in rows
    ]


@pytest.mark.parametrize(
    "name",
    [
        "webdataset_webdataset/sample.tgz",
        "lhotse-speech_lhotse/features.000000.tar",
        "rom1504_clip-retrieval/image3.tar",
    ],
)
def test_the_corpus_matches_webdataset(corpus, name):
    assert as_we_read(corpus / "tar" / name) == as_webdataset_reads(corpus / "tar" / name) != []


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_names_are_cut_as_webdataset_cuts_them(tmp_path, format):
    folder, link = tarfile.TarInfo("a.b"), tarfile.TarInfo("a.b/x.link")
    folder.type, link.type, link.linkname = tarfile.DIRTYPE, tarfile.SYMTYPE, "/etc/passwd"
    long = "é/" * 50 + "name"
    names = ["a.b/x.seg.PNG", "README", "a.b/x.pkl", "__meta__/y.txt", f"{long}.pkl", f"{long}.txt", "./../z.txt"]
    members = [(name, name.encode() * index) for index, name in enumerate(names)]
    path = saved(tmp_path / "a.tar", tar_of([folder, members[0], link, *members[1:]], format))
    assert as_we_read(path) == as_webdataset_reads(path)
    assert [row["__key__"] for row in hr.dataset(path).rows()] == ["a.b/x", long, "./../z"]


def test_the_files_that_macos_adds_do_not_split_a_sample(tmp_path):
    path = saved(
        tmp_path / "a.tar", tar_of([("d/._x.cls", b"?"), ("d/x.cls", b"3"), ("d/._x.txt", b"?"), ("d/x.txt", b"hi")])
    )
    assert list(hr.dataset(path).rows()) == [{"__key__": "d/x", "cls": 3, "txt": "hi"}]


@pytest.mark.filterwarnings("error")
def test_fields_are_read_as_images_numbers_and_json(tmp_path):
    pixels, members = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype="uint8"), []
    for id, each in enumerate(pixels):
        PIL.Image.fromarray(each).save(file := io.BytesIO(), "PNG")
        members += [(f"{id}.png", file.getvalue()), (f"{id}.score", b"%d.5" % id)]
        members += [(f"{id}.json", json.dumps({"size": {"w": id}, "tags": ["a"] * id}, indent=4).encode() + b"\n")] * (
            id != 1
        )
    for shard in "01":
        saved(tmp_path / f"train-00{shard}.tar", tar_of(members))
    features = {
        "image": hr.Image(8, key="png"),
        "score": hr.Fixed("float32"),
        "json.size.w": hr.Fixed("int32", default=-1),
        "json.tags": hr.VarLen("bytes"),
    }
    found = hr.dataset(f"{tmp_path}/train-{{000..001}}.tar", features).load(rank=0, world_size=2)
    assert np.array_equal(found.pop("image"), pixels)
    assert [column.tolist() for column in found.values()] == [[0.5, 1.5, 2.5], [0, -1, 2], [[], [], [b"a", b"a"]]]
    named = hr.dataset(tmp_path / "train-000.tar", ["json.size.w", "json"])
    assert named.load()["json.size.w"].tolist() == [[0], [], [2]]
    assert [row["json.size.w"] for row in named.rows()] == [0, None, 2]


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ([("9.cls", b"nine")], "'cls' holds b'nine'"),
        ([("9.cls", b"9"), ("9.CLS", b"9")], "twice"),
        ([("9.bin", b"")], "'cls' is"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Passed over")
def test_a_bad_sample_is_located_or_skipped(tmp_path, members, problem):
    path = saved(tmp_path / "a.tar", tar_of([*samples([0]), *members, *samples([1])]))
    with pytest.raises((hr.CorruptDataError, hr.SchemaError), match=rf"record 1 \(byte 2048\).*{problem}"):
        hr.dataset(path, CLASSES).load()
    assert hr.dataset(path, CLASSES, on_corrupt="skip").load()["cls"].tolist() == [0, 1]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_shard_that_is_cut_anywhere_is_an_error(tmp_path, compress):
    content = tar_of(samples(range(3)))
    for size in [*range(512, 3 * 2048 + 1, 512), 300, 515, 2100, 6500]:
        with pytest.raises(hr.CorruptDataError, match="truncated"):
            hr.dataset(saved(tmp_path / "a.tar", compress(content[:size])), CLASSES).load()


@pytest.mark.filterwarnings("ignore:.*Passed over")
@pytest.mark.parametrize("world", [1, 7])
def test_a_damaged_header_costs_the_samples_beside_it_on_any_number_of_ranks(tmp_path, world):
    content = bytearray(tar_of(samples(range(40))))
    content[20 * 2048 + 3] ^= 1
    path = saved(tmp_path / "a.tar", content)
    with pytest.raises(hr.CorruptDataError, match=rf"byte {20 * 2048}.*checksum"):
        hr.dataset(path, CLASSES).load()
    data = hr.dataset(path, CLASSES, on_corrupt="skip")
    loaders = [hr.Loader(data, 8, rank=rank, world_size=world) for rank in range(world)]
    assert [id for loader in loaders for batch in loader for id in batch["cls"]] == [*range(19), *range(21, 40)]
    assert sum(loader.stats()["skipped"] for loader in loaders) == 1


@pytest.mark.parametrize("at", [0, 60], ids=["sampled", "late"])
def test_an_archive_inside_a_member_is_not_taken_for_samples(tmp_path, at):
    inner = [(f"{at}.cls", b"%d" % at), (f"{at}.tar", tar_of(samples(range(100, 120))))]
    data = hr.dataset(
        saved(tmp_path / "a.tar", tar_of([*samples(range(at)), *inner, *samples(range(at + 1, 70))])), CLASSES
    )
    assert [id for rank in range(29) for id in data.load(rank=rank, world_size=29)["cls"]] == list(range(70))


def test_archives_that_were_joined_with_cat_are_all_read(tmp_path):
    data = hr.dataset(saved(tmp_path / "a.tar", tar_of(samples(range(9))) + tar_of(samples(range(9, 20)))), CLASSES)
    for world in (1, 5):
        assert [id for rank in range(world) for id in data.load(rank=rank, world_size=world)["cls"]] == list(range(20))


def test_only_a_key_that_comes_back_warns(tmp_path, recwarn):
    hr.dataset(saved(tmp_path / "a.tar", tar_of(samples([2, 0, 1])))).load()
    assert not recwarn.list
    members = samples(range(3))
    with pytest.warns(UserWarning, match=r"b.tar.*'0' are not neighbours"):
        hr.dataset(saved(tmp_path / "b.tar", tar_of(members[::2] + members[1::2]))).load()


def test_an_archive_whose_names_have_no_fields_is_not_silently_empty(tmp_path):
    with pytest.warns(UserWarning, match="a.tar has members, but none makes a whole sample"):
        assert hr.dataset(saved(tmp_path / "a.tar", tar_of([("one", b"1"), ("two", b"2")])), CLASSES).count() == 0


def test_json_fields_of_more_than_a_megabyte_in_all(tmp_path):
    rows = [{"n": id, "tags": ["a" * 2000] * (id % 3)} for id in range(1000)]
    path = saved(tmp_path / "a.tar", tar_of([(f"{row['n']}.json", json.dumps(row).encode()) for row in rows]))
    found = hr.dataset(path, ["json.n", "json.tags"]).load()
    assert found["json.n"].tolist() == list(range(1000))
    assert found["json.tags"].tolist() == [[tag.encode() for tag in row["tags"]] for row in rows]


def test_an_integer_in_a_json_field_is_not_rounded(tmp_path):
    path = saved(tmp_path / "a.tar", tar_of([("a.json", b'{"x": 0.5}'), ("b.json", b'{"x": 9007199254740993}')]))
    with pytest.raises(hr.SchemaError, match=r"'json.x' holds 9007199254740993 among floats"):
        hr.dataset(path, ["json.x"]).load()


def test_a_json_field_of_megabytes(tmp_path):
    texts = ["short", "a" * 3_000_000, ""]
    members = [(f"{id}.json", json.dumps({"text": text}, indent=1).encode()) for id, text in enumerate(texts)]
    found = hr.dataset(saved(tmp_path / "a.tar", tar_of(members)), ["json.text"]).load()
    assert found["json.text"].tolist() == [text.encode() for text in texts]


def test_a_json_field_that_is_a_map(tmp_path):
    members = [
        (f"{id}.json", json.dumps({"n": id} | {f"{id}-{n}": n for n in range(50)}).encode()) for id in range(200)
    ]
    path = saved(tmp_path / "a.tar", tar_of(members))
    assert list(hr.dataset(path).features) == ["__key__", "json"]
    assert hr.dataset(path, ["json.n"]).load()["json.n"].tolist() == list(range(200))
