// Records held in memory, whatever container they came from.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/bytes.h"
#include "core/memory.h"

namespace headrace {

struct Origins {
  Array<int64_t> positions;  // where each record lies in its (decompressed) file
  Array<int32_t> shards;     // which file that is
};

// Every record lies in one of `blocks`, so kPadding bytes after it can be read.
class Records {
 public:
  std::vector<Block> blocks;
  Array<const uint8_t*> starts;
  Array<int64_t> offsets;  // running total of the records' sizes: one more entry than records, from 0

  Records() { offsets.push(0); }

  size_t size() const { return starts.size(); }
  View operator[](size_t row) const { return {starts[row], starts[row] + (offsets[row + 1] - offsets[row])}; }

  void add(View record, int32_t shard, int64_t position) {
    starts.push(record.begin);
    offsets.push(offsets.back() + static_cast<int64_t>(record.size()));
    origins_.positions.push(position);
    origins_.shards.push(shard);
  }

  // For a reader that fills `starts` and `offsets` itself, and never calls `add`: its new records lie in memory as in
  // their file, with `position` at `data`. Origins cost much for small records, so they are made only if asked for.
  void end_stretch(int32_t shard, int64_t position, const uint8_t* data) {
    stretches_.push_back({size(), shard, position, data});
  }

  const Origins& origins() const;

  // A compact copy of some rows, which does not keep the others in memory.
  Records take(const int64_t* rows, size_t count) const;

 private:
  struct Stretch {
    size_t stop;
    int32_t shard;
    int64_t position;
    const uint8_t* data;
  };

  mutable Origins origins_;
  mutable std::vector<Stretch> stretches_;  // that `origins_` still lacks
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
};

// A reference to a record: the index of its Records in the high 32 bits, its row in the low.
// Throws std::out_of_range for one that points nowhere.
Array<View> resolve(const std::vector<const Records*>& chunks, const int64_t* refs, size_t count);

// Some records, by row. Refs are resolved a few at a time, so that the views never leave the cache.
class RecordViews {
 public:
  static constexpr size_t kLead = 80;

  RecordViews(const View* views, size_t count) : views_(views), count_(count) {}
  RecordViews(const std::vector<const Records*>& chunks, const int64_t* refs, size_t count)
      : chunks_(&chunks), refs_(refs), count_(count) {}

  size_t size() const { return count_; }

  // The views of kLead rows from `row` on, with the last one repeated past the end. They last until the next call.
  const View* from(size_t row) {
    if (HR_UNLIKELY(row < first_ || row + kLead > stop_)) hold(row);
    return held_ + (row - first_);
  }

 private:
  static constexpr size_t kHeld = 512;

  void hold(size_t row);

  const View* views_ = nullptr;
  const std::vector<const Records*>* chunks_ = nullptr;
  const int64_t* refs_ = nullptr;
  size_t count_, first_ = 0, stop_ = 0;
  View held_[kHeld];
};

}  // namespace headrace
