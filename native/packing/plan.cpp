#include "packing/plan.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

namespace headrace {

size_t best_fit(const int64_t* lengths, size_t count, int64_t capacity, int64_t* rows) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return lengths[a] > lengths[b]; });
  std::set<std::pair<int64_t, int64_t>> open;  // the room left, and the row
  int64_t made = 0;
  for (const size_t record : order) {
    auto fitting = open.lower_bound({lengths[record], 0});
    if (fitting == open.end()) fitting = open.emplace(capacity, made++).first;
    auto row = open.extract(fitting);
    rows[record] = row.value().second;
    if ((row.value().first -= lengths[record]) >= lengths[order.back()]) open.insert(std::move(row));
  }
  return static_cast<size_t>(made);
}

void number_segments(const int64_t* pieces, size_t rows, const int64_t* lengths, size_t width, int32_t* segments,
                     int32_t* positions) {
  for (size_t row = 0; row < rows; ++row, segments += width, positions += width) {
    size_t at = 0;
    for (int32_t segment = 1; segment <= pieces[row]; ++segment) {
      const size_t length = std::min(static_cast<size_t>(*lengths++), width - at);
      std::fill_n(segments + at, length, segment);
      std::iota(positions + at, positions + at + length, 0);
      at += length;
    }
    std::fill(segments + at, segments + width, 0);
    std::fill(positions + at, positions + width, 0);
  }
}

size_t cut_batches(const int64_t* lengths, size_t count, const Limits& limits, int64_t* ends) {
  std::vector<int64_t> used(limits.columns);  // the sum of the batch's lengths, or the longest
  size_t batches = 0, first = 0;
  const auto add = [&](size_t record) {
    const auto records = static_cast<int64_t>(record - first + 1);
    bool fits = record - first < limits.records;
    for (size_t column = 0; column < limits.columns; ++column) {
      const int64_t length = lengths[record * limits.columns + column];
      used[column] = limits.padded ? std::max(used[column], length) : used[column] + length;
      fits = fits && used[column] <= limits.totals[column] / (limits.padded ? records : 1);
    }
    return fits;
  };
  for (size_t record = 0; record < count; ++record) {
    if (add(record) || record == first) continue;
    ends[batches++] = static_cast<int64_t>(first = record);
    std::fill(used.begin(), used.end(), 0);
    add(record);
  }
  if (count) ends[batches++] = static_cast<int64_t>(count);
  return batches;
}

}  // namespace headrace
