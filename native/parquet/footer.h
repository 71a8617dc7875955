// The few facts of a footer that cannot be asked of pyarrow, which aborts the process if they are damaged or unknown.
#pragma once

#include <vector>

#include "parquet/unhandled.h"

namespace headrace::parquet {

struct ChunkFacts {
  int64_t codec = -1;     // Parquet's number for it, or -1 if the chunk is encrypted
  int64_t encodings = 0;  // a bit for each of Parquet's numbers
  int64_t nulls = -1;     // with empty lists, or -1 if unknown
};

// Of each column chunk, row group by row group.
std::vector<ChunkFacts> read_chunk_facts(View footer);

}  // namespace headrace::parquet
