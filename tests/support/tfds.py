"""Folders laid out as TFDS does, without importing it."""

import json

from support.wire import write_records

FEATURES = {"featuresDict": {"features": {"id": {"tensor": {"dtype": "int64", "shape": {}}}}}}


def write_split(folder, name, lengths, first=0):
    """Adds a split whose ids count up from `first`."""
    path = folder / "dataset_info.json"
    info = json.loads(path.read_text()) if path.exists() else {"name": "ids", "splits": []}
    folder.mkdir(parents=True, exist_ok=True)
    size = 0
    for shard, length in enumerate(lengths):
        file = folder / f"ids-{name}.tfrecord-{shard:05d}-of-{len(lengths):05d}"
        write_records(file, [{"id": id} for id in range(first, first + length)])
        first, size = first + length, size + file.stat().st_size - 16 * length
    info["splits"].append({"name": name, "shardLengths": list(map(str, lengths)), "numBytes": str(size)})
    path.write_text(json.dumps(info))
    (folder / "features.json").write_text(json.dumps(FEATURES))
    return folder
