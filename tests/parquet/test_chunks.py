"""What a reader holds at once, counted in bytes."""

import numpy as np
import pyarrow as pa
import pytest
from support.parquet import write_table

import headrace as hr
from headrace._records.source import Span

SMALL, LARGE, SIZE = 3000, 400, 128 << 10  # rows of each kind, and the bytes of a large one
MOST = 3 * (4 << 20)  # three times what a shuffle aims at for a chunk


def chunk_sizes(path):
    source = hr.dataset(path)._source
    spans = [Span(0, extent.start, extent.stop) for extent in source.extents([0])[0]]
    return [int(chunk.records.offsets[-1]) for span in spans for chunk in source.read([span], None, 0)]


def texts():
    return pa.DictionaryArray.from_arrays(np.repeat(np.int32([0, 1]), [SMALL, LARGE]), [b"a", b"x" * SIZE])


def lists():
    lengths = np.repeat([1, SIZE // 8], [SMALL, LARGE])
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths]), np.zeros(lengths.sum(), np.int64))


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (texts, {}),
        (texts, {"compression": "gzip"}),
        (texts, {"use_dictionary": False, "compression": "zstd", "write_batch_size": 8}),
        (lambda: pa.StructArray.from_arrays([texts(), np.arange(SMALL + LARGE)], ["text", "id"]), {}),
        (lambda: pa.ListArray.from_arrays(np.arange(SMALL + LARGE + 1), texts()), {"data_page_version": "2.0"}),
        (lists, {}),
    ],
    ids=["dictionary", "gzip", "plain", "struct", "list of text", "long lists"],
)
def test_chunks_stay_small_when_rows_grow(tmp_path, column, options):
    path = write_table(tmp_path / "t", {"x": column()}, store_schema=False, write_statistics=False, **options)
    sizes = chunk_sizes(path)
    assert sum(sizes) > LARGE * SIZE and max(sizes) <= MOST


def test_pyarrow_is_paced_by_the_footer_when_the_first_rows_are_small(tmp_path):
    column = pa.array([b"a"] * 64 + [b"x" * SIZE] * LARGE)
    options = {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY", "write_batch_size": 8}
    sizes = chunk_sizes(write_table(tmp_path / "t", {"x": column}, **options))
    assert sum(sizes) > LARGE * SIZE and max(sizes) <= MOST


def test_the_sample_that_sizes_rows_is_streamed_too(tmp_path):
    path = write_table(tmp_path / "t", {"x": texts()}, store_schema=False, write_statistics=False)
    sample = hr.dataset(path)._source.format_of(0).sample(0, 64 << 10)
    assert len(sample) == SMALL + LARGE and max(table.offsets[-1] for table in sample.read()) <= MOST
