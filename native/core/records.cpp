#include "core/records.h"

#include <stdexcept>

namespace headrace {

Records Records::take(const int64_t* rows, size_t count) const {
  const Array<View> views = resolve({this}, rows, count);
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) total += views[i].size();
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
  View* const to = views.room(count);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t chunk = static_cast<uint64_t>(refs[i]) >> 32, row = static_cast<uint32_t>(refs[i]);
    if (chunk >= chunks.size() || row >= chunks[chunk]->size()) throw std::out_of_range("no such record");
    to[i] = (*chunks[chunk])[row];
  }
  views.advance(count);
  return views;
}

}  // namespace headrace
