// Snappy's raw format. pyarrow has a decoder too, but one that cannot be called without the GIL.
#pragma once

#include "core/memory.h"
#include "parquet/unhandled.h"

namespace headrace::parquet {

// The `size` bytes that `stream` stands for. They lie in `room`, or in the stream itself if it is one literal.
// Reads up to kPadding bytes past the stream.
View snappy_decompress(View stream, size_t size, Block& room);

}  // namespace headrace::parquet
