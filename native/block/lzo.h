// LZO1X, the compression inside lzop files.
#pragma once

#include "core/bytes.h"

namespace headrace {

// False unless `input` is one whole stream of exactly `size` bytes. It touches nothing outside `input` and `to`.
bool lzo_decompress(View input, uint8_t* to, size_t size);

inline size_t lzo_bound(size_t size) { return size + size / 16 + 67; }

// `to` has room for lzo_bound(input.size()) bytes. Returns how many were written.
size_t lzo_compress(View input, uint8_t* to);

}  // namespace headrace
