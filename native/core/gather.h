// Copies runs of bytes, for reordering and padding ragged columns.
#pragma once

#include "core/bytes.h"

namespace headrace {

// Copies `counts[i]` items of `width` bytes from item `sources[i]` of `from` to item `targets[i]` of `to`.
// Throws std::out_of_range if a run lies outside either.
void copy_runs(View from, uint8_t* to, size_t to_size, size_t width, const int64_t* sources, const int64_t* targets,
               const int64_t* counts, size_t runs);

}  // namespace headrace
