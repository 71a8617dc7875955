"""What Arrow allocates for an encoding that the kernel leaves to it, while a slow consumer lets reading run ahead."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.scripts import evaluate

GROUPS, GROUP_ROWS, WIDTH = 200, 1024, 256  # a row group is 2 MiB

STREAM = """
    import time, pyarrow
    shuffle = sys.argv[2] == "True" and hr.Shuffle(records=1024)
    rows = 0
    for step, batch in enumerate(hr.Loader(hr.dataset(sys.argv[1]), 512, shuffle=shuffle, threads=2)):
        rows += len(batch["vector"])
        if step % 100 == 0:
            time.sleep(0.1)
    print(json.dumps([rows, pyarrow.default_memory_pool().max_memory()]))
"""


@pytest.mark.parametrize(
    ("groups", "shuffle", "mebibytes"), [(GROUPS, False, 48), (GROUPS, True, 128), (1, False, 160)]
)
def test_memory_does_not_follow_the_size_of_a_file_or_a_row_group(tmp_path, groups, shuffle, mebibytes):
    vectors = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(8 * WIDTH), GROUP_ROWS, [None, pa.py_buffer(np.zeros(GROUP_ROWS * WIDTH))]
    )
    table = pa.table({"vector": pa.chunked_array([vectors] * GROUPS)})
    encoding = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=len(table) // groups, **encoding)
    rows, peak = evaluate(STREAM, tmp_path, shuffle)
    assert rows == len(table)
    assert 1 << 20 < peak < mebibytes << 20
