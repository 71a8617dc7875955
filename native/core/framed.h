// What a container's kernel finds in some bytes that start where a record may. The caller fetches the bytes.
#pragma once

#include <utility>
#include <vector>

#include "core/records.h"

namespace headrace {

struct FrameInput {
  View data;
  int32_t shard;
  int64_t position;  // of `data` in its file
  int64_t stop;      // records that start here or later are not wanted
  bool at_end;       // no bytes follow `data`
};

enum class FrameFault {
  kBadQuote,   // a quoted cell of CSV is never closed, or goes on after its closing quote
  kBadHeader,  // of a tar member
  kTruncated,
};

struct Framed {
  Records records;
  std::vector<std::pair<FrameFault, int64_t>> damage;  // each with its position
  int64_t end = 0;                                     // all that lies before this position is accounted for
  bool done = false;                                   // otherwise call again from `end`, with more bytes

  // Records are added as views of the input. This gives them a copy of their own.
  void keep() {
    if (!records.size()) return;
    const uint8_t *const first = records.starts[0], *const last = records[records.size() - 1].end;
    uint8_t* const copy = records.blocks.emplace_back(static_cast<size_t>(last - first)).data();
    std::memcpy(copy, first, static_cast<size_t>(last - first));
    for (size_t row = 0; row < records.size(); ++row) records.starts[row] = copy + (records.starts[row] - first);
  }
};

}  // namespace headrace
