// TFRecord framing: u64 length, masked CRC of the length, payload, masked CRC of the payload.
#pragma once

#include "core/bytes.h"
#include "core/memory.h"

namespace headrace {

constexpr size_t kHeaderSize = 12, kFooterSize = 4, kFramingSize = kHeaderSize + kFooterSize;

bool is_header(const uint8_t* at);

// The first valid header that lies wholly in `data`, or null.
const uint8_t* find_header(View data);

enum class FrameStop {
  kLimit,       // at a valid header at or past the limit
  kIncomplete,  // the data ends inside this record, whose header is valid if it is whole
  kBadHeader,
  kBadPayload,
};

// Verifies the records of `data` from offset `at`, appends the offset of each to `found`, and leaves `at` at the
// record that stopped it. Records that start at or past `limit` are not taken.
//
// Checksumming leaves memory idle, and the system fills a buffer much faster if it is in the cache. So this meanwhile
// fetches up to `upcoming` bytes behind `data`, where the next read will go.
FrameStop frame_records(View data, size_t& at, size_t limit, size_t upcoming, Array<size_t>& found);

}  // namespace headrace
