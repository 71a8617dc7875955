// What a footer says of its column chunks. pyarrow knows too, but aborts the process when asked about a damaged one.
#pragma once

#include <vector>

#include "parquet/unhandled.h"

namespace headrace::parquet {

struct ChunkFacts {
  int64_t codec = -1;     // Parquet's number for it, or -1 if the chunk is encrypted
  int64_t encodings = 0;  // a bit for each of Parquet's numbers
  int64_t nulls = -1;     // with empty lists, or -1 if unknown
  int64_t entries = 0, full_size = 0, stored_size = 0;
  int64_t data_start = 0, dictionary_start = 0;
  int64_t type = -1;
  int64_t sized_strings = 0;                                   // whether its statistics count the bytes of strings
  int64_t repetition_histogram = 0, definition_histogram = 0;  // their numbers of entries
  int64_t shortest_bound = INT64_MAX;                          // the bytes of its minimum or maximum
  int64_t shortest_filled_bound = INT64_MAX;                   // of those that are not empty
};

// Of each column chunk, row group by row group.
std::vector<ChunkFacts> read_chunk_facts(View footer);

}  // namespace headrace::parquet
