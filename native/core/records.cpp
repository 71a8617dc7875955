#include "core/records.h"

#include <algorithm>
#include <stdexcept>

namespace headrace {
namespace {

constexpr size_t kInLine = 8, kMostAhead = 512;  // entries of an index

const Records& chunk_of(const std::vector<const Records*>& chunks, int64_t ref) {
  const uint64_t index = static_cast<uint64_t>(ref) >> 32, row = static_cast<uint32_t>(ref);
  if (index >= chunks.size() || row >= chunks[index]->size()) throw std::out_of_range("no such record");
  return *chunks[index];
}

bool are_consecutive(const int64_t* refs, size_t count) {
  uint64_t gaps = 0;
  for (size_t i = 0; i < count; ++i) gaps |= static_cast<uint64_t>(refs[i]) - i - static_cast<uint64_t>(refs[0]);
  return gaps == 0;
}

void resolve_into(const std::vector<const Records*>& chunks, const int64_t* refs, size_t count, View* to) {
  if (count && refs[count - 1] >> 32 == refs[0] >> 32 && are_consecutive(refs, count)) {
    const Records& chunk = chunk_of(chunks, refs[count - 1]);
    const uint8_t* const* const starts = chunk.starts.data() + static_cast<uint32_t>(refs[0]);
    const int64_t* const offsets = chunk.offsets.data() + static_cast<uint32_t>(refs[0]);
    const auto view = [=](size_t i) { return View{starts[i], starts[i] + (offsets[i + 1] - offsets[i])}; };
    size_t done = 0;
    for (; done + kInLine <= count; done += kInLine) {
      // The records that follow are likely to be asked for next.
      for (const int64_t* array : {refs, offsets, reinterpret_cast<const int64_t*>(starts)}) {
        const uintptr_t ahead = reinterpret_cast<uintptr_t>(array + done) + sizeof *array * std::min(count, kMostAhead);
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      }
      for (size_t i = done; i < done + kInLine; ++i) to[i] = view(i);
    }
    for (; done < count; ++done) to[done] = view(done);
    return;
  }
  for (size_t i = 0; i < count; ++i) to[i] = chunk_of(chunks, refs[i])[static_cast<uint32_t>(refs[i])];
}

}  // namespace

const Origins& Records::origins() const {
  const std::lock_guard lock(*mutex_);
  for (const auto& [stop, shard, position, data] : stretches_) {
    const size_t first = origins_.shards.size(), count = stop - first;
    std::fill_n(origins_.shards.room(size() - first), count, shard);
    int64_t* const positions = origins_.positions.room(size() - first);
    for (size_t row = 0; row < count; ++row) positions[row] = position + (starts[first + row] - data);
    origins_.shards.advance(count);
    origins_.positions.advance(count);
  }
  stretches_.clear();
  return origins_;
}

Records Records::take(const int64_t* rows, size_t count) const {
  const Array<View> views = resolve({this}, rows, count);
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) total += views[i].size();
  const auto& [positions, shards] = origins();
  Records copy;
  uint8_t* to = copy.blocks.emplace_back(total).data();
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(to, views[i].begin, views[i].size());
    copy.add({to, to + views[i].size()}, shards[rows[i]], positions[rows[i]]);
    to += views[i].size();
  }
  return copy;
}

Array<View> resolve(const std::vector<const Records*>& chunks, const int64_t* refs, size_t count) {
  Array<View> views;
  resolve_into(chunks, refs, count, views.room(count));
  views.advance(count);
  return views;
}

void RecordViews::hold(size_t row) {
  const size_t count = std::min(kHeld, count_ - row);
  const size_t kept = row >= first_ && row < stop_ ? std::min(stop_ - row, count) : 0;
  if (kept) std::memmove(held_, held_ + (row - first_), kept * sizeof(View));
  if (chunks_) {
    resolve_into(*chunks_, refs_ + row + kept, count - kept, held_ + kept);
  } else {
    std::copy_n(views_ + row + kept, count - kept, held_ + kept);
  }
  std::fill(held_ + count, held_ + kHeld, held_[count - 1]);
  first_ = row;
  stop_ = row + kHeld;
}

}  // namespace headrace
