#include "arrow/gather.h"

#include <algorithm>
#include <stdexcept>

#include "core/streaming.h"

namespace headrace {
namespace {

using Kind = ArrowColumn::Kind;
using Run = ArrowRows::Run;
using Runs = std::vector<Run>;
using Columns = std::vector<const ArrowColumn*>;  // the same column of each batch

constexpr uint32_t kNulls = UINT32_MAX;  // the batch of a run of nulls
constexpr size_t kShortestUsefulRun = 8;
constexpr size_t kMostStagedPerRow = 16, kMostStaged = 1 << 17;

void append(Runs& runs, uint32_t batch, size_t start, size_t count) {
  if (!count) return;
  if (!runs.empty() && runs.back().batch == batch &&
      (batch == kNulls || runs.back().start + runs.back().count == start)) {
    runs.back().count += count;
  } else {
    runs.push_back({batch, start, count});
  }
}

size_t total(const Runs& runs) {
  size_t count = 0;
  for (const Run& run : runs) count += run.count;
  return count;
}

Columns children_of(const Columns& columns, size_t index) {
  Columns children;
  children.reserve(columns.size());
  for (const ArrowColumn* column : columns) children.push_back(&column->children.at(index));
  for (const ArrowColumn* child : children) {
    if (child->kind != children[0]->kind || (child->kind == Kind::kFixed && child->width != children[0]->width)) {
      throw std::invalid_argument("the batches have different schemas");
    }
  }
  return children;
}

void set_nulls_apart(const Columns& columns, Runs& runs) {
  bool any = false;
  for (const ArrowColumn* column : columns) any |= column->validity || column->kind == Kind::kNull;
  if (!any) return;
  Runs parted;
  parted.reserve(runs.size());
  for (const Run& run : runs) {
    if (run.batch == kNulls || columns[run.batch]->kind == Kind::kNull) {
      append(parted, kNulls, 0, run.count);
      continue;
    }
    for (size_t row = run.start; row < run.start + run.count; ++row) {
      append(parted, columns[run.batch]->is_null(row) ? kNulls : run.batch, row, 1);
    }
  }
  runs = std::move(parted);
}

void mark_nulls(const Runs& runs, Gathered& level) {
  size_t at = 0;
  for (const Run& run : runs) {
    if (run.batch == kNulls) {
      if (!level.nulls) {
        const size_t count = total(runs);
        std::memset(level.nulls.emplace().room(count), 0, count);
        level.nulls->advance(count);
      }
      std::memset(level.nulls->data() + at, 1, run.count);
    }
    at += run.count;
  }
}

// `length_of(batch, row)` is called for each entry that is not null, in order.
template <class Length>
size_t add_up_lengths(const Runs& runs, Gathered& level, Length length_of) {
  const size_t count = total(runs) + 1;
  int64_t* to = level.offsets.emplace().room(count);
  level.offsets->advance(count);
  size_t end = 0;
  *to++ = 0;
  for (const Run& run : runs) {
    for (size_t row = run.start; row < run.start + run.count; ++row) {
      if (run.batch != kNulls) end += length_of(run.batch, row);
      *to++ = static_cast<int64_t>(end);
    }
  }
  return end;
}

Runs enter_lists(const Columns& columns, const Runs& runs, Gathered& level) {
  Runs inner;
  inner.reserve(runs.size());
  add_up_lengths(runs, level, [&](uint32_t batch, size_t row) {
    const auto [start, stop] = columns[batch]->items(row);
    append(inner, batch, start, stop - start);
    return stop - start;
  });
  return inner;
}

Runs enter_dictionaries(const Columns& columns, const Runs& runs) {
  Runs inner;
  for (const Run& run : runs) {
    for (size_t row = run.start; row < run.start + run.count; ++row) {
      append(inner, run.batch, run.batch == kNulls ? 0 : columns[run.batch]->entry(row), 1);
    }
  }
  return inner;
}

void copy_strings(const Columns& columns, const Runs& runs, Gathered& level) {
  std::vector<View> stretches;
  stretches.reserve(runs.size());
  const size_t size = add_up_lengths(runs, level, [&](uint32_t batch, size_t row) {
    const View string = columns[batch]->string(row);
    if (!stretches.empty() && stretches.back().end == string.begin) {
      stretches.back().end = string.end;
    } else if (!string.empty()) {
      stretches.push_back(string);
    }
    return string.size();
  });
  uint8_t* to = level.values.emplace().room(size);
  level.values->advance(size);
  for (const View& stretch : stretches) {
    std::memcpy(to, stretch.begin, stretch.size());
    to += stretch.size();
  }
}

void copy_values(const Columns& columns, const Runs& runs, size_t width, uint8_t* to) {
  for (const Run& run : runs) {
    if (run.batch == kNulls) {
      std::memset(to, 0, run.count * width);
    } else if (const ArrowColumn& column = *columns[run.batch]; column.kind == Kind::kBits) {
      for (size_t i = 0; i < run.count; ++i) to[i] = column.bit(column.data, run.start + i);
    } else {
      std::memcpy(to, column.value(run.start), run.count * width);
    }
    to += run.count * width;
  }
}

}  // namespace

ArrowRows::ArrowRows(const Columns& batches, const int64_t* refs, size_t count) : count_(count) {
  size_t runs = count != 0;
  for (size_t at = 1; at < count; ++at)
    runs += static_cast<uint64_t>(refs[at]) - static_cast<uint64_t>(refs[at - 1]) != 1;
  std::vector<uint32_t> places(batches.size(), kNulls);
  // Notes that rows of a batch are chosen, and returns its place in `batches_`.
  const auto choose = [&](uint64_t index, size_t start, size_t stop) {
    uint32_t& place = places.at(index);
    if (HR_UNLIKELY(place == kNulls)) {
      const ArrowColumn& batch = *batches[index];
      if (batch.kind != Kind::kStruct || batch.offset || batch.validity) throw std::invalid_argument("not a batch");
      place = static_cast<uint32_t>(batches_.size());
      batches_.push_back(&batch);
      spans_.push_back({start, stop});
    }
    ArrowColumn::Range& span = spans_[place];
    if (HR_UNLIKELY(start < span.start)) span.start = start;
    if (HR_UNLIKELY(stop > span.stop)) span.stop = stop;
    return place;
  };
  if (runs * kShortestUsefulRun <= count) {
    for (size_t first = 0, next; first < count; first = next) {
      const uint64_t ref = static_cast<uint64_t>(refs[first]), row = ref & UINT32_MAX;
      for (next = first + 1; next < count && static_cast<uint64_t>(refs[next]) == ref + (next - first);) ++next;
      runs_.push_back({choose(ref >> 32, row, row + next - first), row, next - first});
    }
  } else {
    Row* const rows = rows_.room(count);
    for (size_t at = 0; at < count; ++at) {
      const auto row = static_cast<uint32_t>(refs[at]);
      rows[at] = {choose(static_cast<uint64_t>(refs[at]) >> 32, row, size_t{row} + 1), row};
    }
    rows_.advance(count);
  }
  for (size_t batch = 0; batch < batches_.size(); ++batch) {
    if (spans_[batch].stop > batches_[batch]->length) throw std::out_of_range("a ref names no row");
  }
  if (rows_.size()) plan_staging();
}

void ArrowRows::plan_staging() {
  std::vector<size_t> shifts;
  size_t spanned = 0;
  for (const auto& [start, stop] : spans_) {
    shifts.push_back(spanned - start);
    spanned += stop - start;
  }
  if (spanned > std::min(count_ * kMostStagedPerRow, kMostStaged)) return;
  stage_.room(spanned * sizeof(uint64_t));
  uint32_t* const staged = staged_rows_.room(count_);
  for (size_t at = 0; at < count_; ++at) staged[at] = static_cast<uint32_t>(shifts[rows_[at].batch] + rows_[at].row);
  staged_rows_.advance(count_);
}

const Runs& ArrowRows::runs() {
  if (runs_.empty()) {
    runs_.reserve(count_);
    for (size_t at = 0; at < count_; ++at) append(runs_, rows_[at].batch, rows_[at].row, 1);
  }
  return runs_;
}

template <class T>
void ArrowRows::gather_scattered(const std::vector<const uint8_t*>& starts, uint8_t* to) {
  const auto copy = [count = count_, to](auto value) { stream_values<T>(to, count, value); };
  if (!staged_rows_.size()) {
    return copy([from = starts.data(), rows = rows_.data()](size_t at) {
      return load<T>(from[rows[at].batch] + size_t{rows[at].row} * sizeof(T));
    });
  }
  // Most cache lines will be needed, and copying them in order is far faster than missing each at random.
  uint8_t* end = stage_.data();
  for (size_t batch = 0; batch < spans_.size(); ++batch) {
    const size_t size = (spans_[batch].stop - spans_[batch].start) * sizeof(T);
    std::memcpy(end, starts[batch] + spans_[batch].start * sizeof(T), size);
    end += size;
  }
  copy([from = stage_.data(), rows = staged_rows_.data()](size_t at) { return load<T>(from + rows[at] * sizeof(T)); });
}

bool ArrowRows::gather_flat(size_t index, size_t width, uint8_t* to, uint8_t* nulls) {
  if (!count_) return false;
  const Columns columns = children_of(batches_, index);
  const Kind kind = columns[0]->kind;
  if ((kind != Kind::kFixed && kind != Kind::kBits) || columns[0]->width != width) {
    throw std::invalid_argument("the column is not flat, or has another width");
  }
  bool may_be_null = false;
  std::vector<const uint8_t*> starts;
  starts.reserve(columns.size());
  for (const ArrowColumn* column : columns) {
    may_be_null |= column->validity != nullptr;
    if (kind == Kind::kFixed && rows_.size()) starts.push_back(column->value(0));
  }
  switch (starts.empty() ? 0 : width) {
    case 1: gather_scattered<uint8_t>(starts, to); break;
    case 2: gather_scattered<uint16_t>(starts, to); break;
    case 4: gather_scattered<uint32_t>(starts, to); break;
    case 8: gather_scattered<uint64_t>(starts, to); break;
    default: copy_values(columns, runs(), width, to);
  }
  if (!may_be_null) return false;
  bool any = false;
  for (const Run& run : runs()) {
    for (size_t row = run.start; row < run.start + run.count; ++row, to += width) {
      const bool null = columns[run.batch]->is_null(row);
      *nulls++ = null;
      if (null) std::memset(to, 0, width);
      any |= null;
    }
  }
  return any;
}

std::vector<Gathered> ArrowRows::gather(const std::vector<size_t>& path) {
  if (!count_) throw std::invalid_argument("without a row the type is unknown");
  std::vector<Gathered> levels;
  Columns columns = batches_;
  Runs runs = this->runs();
  for (size_t step = 0;;) {
    set_nulls_apart(columns, runs);
    const Kind kind = columns[0]->kind;
    if (kind == Kind::kStruct) {
      for (Run& run : runs) run.start += run.batch == kNulls ? 0 : columns[run.batch]->offset;
      columns = children_of(columns, path.at(step++));
      continue;
    }
    if (kind == Kind::kDictionary) {
      runs = enter_dictionaries(columns, runs);
      columns = children_of(columns, 0);
      continue;
    }
    Gathered& level = levels.emplace_back();
    mark_nulls(runs, level);
    if (kind == Kind::kLists) {
      runs = enter_lists(columns, runs, level);
      columns = children_of(columns, 0);
      continue;
    }
    if (kind == Kind::kStrings) {
      copy_strings(columns, runs, level);
    } else {
      const size_t width = columns[0]->width, size = total(runs) * width;
      copy_values(columns, runs, width, level.values.emplace().room(size));
      level.values->advance(size);
    }
    return levels;
  }
}

}  // namespace headrace
