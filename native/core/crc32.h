// The CRC-32 of gzip and Parquet. It is zlib's, whose address Python passes in.
#pragma once

#include <cstdint>

namespace headrace {

using Crc32 = uint32_t (*)(uint32_t start, const uint8_t* data, uint32_t size);

}  // namespace headrace
