// One block of hr.Cache, in a file of its own: a header, and then up to 1 MiB.
//
// The header is little-endian words: the count of bytes, the running CRC-32C at the start of each page and at the end,
// and the CRC-32C of those words. So any run of pages is checked by itself. Both checksums start from a seed.
#pragma once

#include <array>
#include <optional>

#include "core/bytes.h"

namespace headrace::cache {

constexpr size_t kBlock = 1 << 20, kPage = 32 << 10, kPages = kBlock / kPage;

struct Header {
  uint32_t size;
  std::array<uint32_t, kPages + 1> sums;
  uint32_t check;
};

// `data` holds at most kBlock bytes.
Header header_of(View data, uint32_t seed);

// Reads up to `size` bytes from `start` on, and returns their count. Nothing if they are missing or not sound.
std::optional<size_t> read_block(const char* path, uint32_t seed, size_t start, uint8_t* to, size_t size);

}  // namespace headrace::cache
