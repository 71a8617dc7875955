#include "core/gather.h"

#include <stdexcept>

namespace headrace {

void copy_runs(View from, uint8_t* to, size_t to_size, size_t width, const int64_t* sources, const int64_t* targets,
               const int64_t* counts, size_t runs) {
  if (width == 0) return;
  const uint64_t from_items = from.size() / width, to_items = to_size / width;
  for (size_t run = 0; run < runs; ++run) {
    const uint64_t source = sources[run], target = targets[run], count = counts[run];
    if (count == 0) continue;
    if (source > from_items || count > from_items - source || target > to_items || count > to_items - target) {
      throw std::out_of_range("offsets point outside the values");
    }
    std::memcpy(to + target * width, from.begin + source * width, count * width);
  }
}

}  // namespace headrace
