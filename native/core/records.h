// Records held in memory, whatever container they came from.
#pragma once

#include <vector>

#include "core/bytes.h"
#include "core/memory.h"

namespace headrace {

// Every record lies in one of `blocks`, so kPadding bytes after it can be read.
struct Records {
  std::vector<Block> blocks;
  Array<const uint8_t*> starts;
  Array<int64_t> offsets;    // running total of the records' sizes: one more entry than records, from 0
  Array<int64_t> positions;  // where each record lies in its (decompressed) file
  Array<int32_t> shards;     // which file that is

  Records() { offsets.push(0); }

  size_t size() const { return starts.size(); }
  View operator[](size_t row) const { return {starts[row], starts[row] + (offsets[row + 1] - offsets[row])}; }

  void add(View record, int32_t shard, int64_t position) {
    starts.push(record.begin);
    offsets.push(offsets.back() + static_cast<int64_t>(record.size()));
    positions.push(position);
    shards.push(shard);
  }

  // A compact copy of some rows, which does not keep the others in memory.
  Records take(const int64_t* rows, size_t count) const;
};

// A reference to a record: the index of its Records in the high 32 bits, its row in the low.
// Throws std::out_of_range for one that points nowhere.
Array<View> resolve(const std::vector<const Records*>& chunks, const int64_t* refs, size_t count);

}  // namespace headrace
