// CRC-32C (Castagnoli), in hardware where the processor has it.
#pragma once

#include "core/bytes.h"

namespace headrace {

// The CRC of `data` appended to bytes whose CRC is `before`.
uint32_t crc32c(View data, uint32_t before = 0);

// The form in which TFRecord stores a CRC.
inline uint32_t mask_crc(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8; }

}  // namespace headrace
