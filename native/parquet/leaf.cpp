#include "parquet/leaf.h"

#include <algorithm>

#include "core/streaming.h"

namespace headrace::parquet {
namespace {

// Entries decoded at a time. A list's last step goes past the rows wanted, and what is left over must be moved.
constexpr size_t kStep = 4096;
constexpr size_t kSmallDictionary = 16 << 10;

size_t bits_for(uint8_t level) { return level ? 32 - static_cast<size_t>(__builtin_clz(level)) : 0; }

template <class T>
void append(Array<T>& array, const T* from, size_t count) {
  if (count) std::memcpy(array.room(count), from, count * sizeof(T));
  array.advance(count);
}

void reserve(Array<uint8_t>& array, size_t size) { array.room(size - std::min(size, array.size())); }

// Leaves the first `count` in `head`, if it has so many, and returns the others.
template <class T>
Array<T> split_off(Array<T>& head, size_t count) {
  Array<T> tail;
  if (count < head.size()) {
    append(tail, head.data() + count, head.size() - count);
    head.truncate(count);
  }
  return tail;
}

template <class T>
void pick(View dictionary, const uint32_t* indices, size_t count, uint8_t* to) {
  // Between two chunks the other columns push a dictionary out of the cache. Misses overlap better with no store
  // between.
  if (dictionary.size() > kSmallDictionary) {
#pragma GCC unroll 8
    for (size_t at = 0; at < count; ++at) __builtin_prefetch(dictionary.begin + indices[at] * sizeof(T));
  }
  stream_values<T>(to, count, [=](size_t at) { return load<T>(dictionary.begin + indices[at] * sizeof(T)); });
}

}  // namespace

size_t Entries::count_defined(size_t first, size_t stop, uint8_t level) const {
  if (!definitions.size()) return stop - first;
  const auto reaches = [level](uint8_t definition) { return definition >= level; };
  return static_cast<size_t>(std::count_if(definitions.data() + first, definitions.data() + stop, reaches));
}

LeafReader::LeafReader(ByteSource& source, const ColumnChunk& chunk, ValueKind kind, uint8_t repeated, uint8_t defined)
    : pages_(source, chunk, repeated, defined),
      kind_(kind),
      repeated_(repeated),
      defined_(defined),
      width_(kind == ValueKind::kFixed    ? chunk.stored_width
             : kind == ValueKind::kString ? sizeof(uint32_t)
                                          : 1),
      unread_(chunk.entries) {
  require(0 < width_ && width_ <= INT32_MAX);
}

size_t LeafReader::rows() const {
  if (!repeated_) return held_.count;
  return held_.starts.size() - (unread_ && held_.count);  // the last may go on in the entries not yet read
}

void LeafReader::fill(size_t wanted, size_t slack) {
  const auto values = repeated_ ? static_cast<size_t>(row_values_ * static_cast<double>(wanted)) : wanted * width_;
  const auto text = static_cast<size_t>(row_text_ * static_cast<double>(wanted));
  const size_t budget = 2 * (values + text) + slack;
  // Growing would copy, so there is room for a little more than is expected.
  reserve(held_.values,
          std::min(repeated_ ? values + values / 16 + std::min(kStep * width_, slack) : values, unread_ * width_));
  if (text && unread_) reserve(held_.text, text + text / 16);
  while (unread_ && rows() < wanted && (held_.bytes() < budget || !rows())) {
    while (!left_in_page_) turn_page();
    size_t count = std::min({left_in_page_, kStep, budget / 4 / entry_bytes_ + 1});
    if (repeated_) {
      read_repetitions(count);
    } else {
      count = std::min(count, wanted - rows());
    }
    read_values(read_definitions(count));
    held_.count += count, left_in_page_ -= count, unread_ -= count;
    if (!left_in_page_) page_ = Page();
  }
  if (!unread_) dictionary_ = Page();
}

void LeafReader::turn_page() {
  Page page = pages_.next();
  if (page.type == kDictionaryPage) return adopt_dictionary(std::move(page));
  page_ = std::move(page);
  require(page_.entries <= unread_);
  left_in_page_ = page_.entries, entry_bytes_ = width_;
  repetitions_ = Hybrid(page_.repetitions, bits_for(repeated_));
  definitions_ = Hybrid(page_.definitions, bits_for(defined_));
  View& values = page_.values;
  if (kind_ == ValueKind::kBoolean) {
    require(page_.encoding == kPlain || page_.encoding == kRle);
    coded_ = page_.encoding == kPlain || values.empty() ? Hybrid::of_bits(values) : Hybrid(next_sized(values), 1);
  } else if (page_.encoding == kPlain) {
    entry_bytes_ = std::max(width_, values.size() / std::max<size_t>(page_.entries, 1));
  } else {
    require(page_.encoding == kPlainDictionary || page_.encoding == kRleDictionary);
    coded_ = values.empty() ? Hybrid() : Hybrid({values.begin + 1, values.end}, *values.begin);
    entry_bytes_ += longest_in_dictionary_;
  }
}

void LeafReader::adopt_dictionary(Page page) {
  require(dictionary_.type != kDictionaryPage && (page.encoding == kPlain || page.encoding == kPlainDictionary));
  require(page.entries <= page.values.size() / width_);
  dictionary_ = std::move(page);
  if (kind_ != ValueKind::kString) return;
  dictionary_strings_.resize(dictionary_.entries);
  for (View& string : dictionary_strings_) {
    string = next_sized(dictionary_.values);
    longest_in_dictionary_ = std::max(longest_in_dictionary_, string.size());
  }
}

void LeafReader::read_repetitions(size_t count) {
  if (repeated_ == 1) {
    repetitions_.find_zeros(count, held_.count, held_.starts);
  } else {
    uint8_t* const levels = held_.repetitions.room(count);
    repetitions_.read(levels, count, repeated_ + 1u);
    held_.repetitions.advance(count);
    for (size_t at = 0; at < count; ++at) {
      if (!levels[at]) held_.starts.push(held_.count + at);
    }
  }
  require(held_.starts.size() && held_.starts[0] == 0);
}

size_t LeafReader::read_definitions(size_t count) {
  Array<uint8_t>& levels = held_.definitions;
  if (!defined_ || (!levels.size() && definitions_.skip_run(defined_, count))) return count;
  uint8_t read[kStep];
  definitions_.read(read, count, defined_ + 1u);
  const auto values = static_cast<size_t>(std::count(read, read + count, defined_));
  if (values == count && !levels.size()) return count;
  const size_t implied = held_.count - levels.size();
  std::memset(levels.room(implied), defined_, implied);
  levels.advance(implied);
  append(levels, read, count);
  return values;
}

void LeafReader::read_values(size_t count) {
  uint8_t* const to = held_.values.room(count * width_);
  held_.values.advance(count * width_);
  if (kind_ == ValueKind::kBoolean) {
    coded_.read(to, count, 2);
  } else if (page_.encoding != kPlain) {
    look_up(count, to);
  } else if (kind_ == ValueKind::kFixed) {
    std::memcpy(to, next_bytes(page_.values, count * width_).begin, count * width_);
  } else {
    for (size_t at = 0; at < count; ++at) add_string(next_sized(page_.values), to + at * width_);
  }
}

void LeafReader::look_up(size_t count, uint8_t* to) {
  uint32_t indices[kStep];
  coded_.read(indices, count, dictionary_.entries);
  const uint8_t* const from = dictionary_.values.begin;
  if (kind_ == ValueKind::kString) {
    for (size_t at = 0; at < count; ++at) add_string(dictionary_strings_[indices[at]], to + at * width_);
  } else if (width_ == 4) {
    pick<uint32_t>(dictionary_.values, indices, count, to);
  } else if (width_ == 8) {
    pick<uint64_t>(dictionary_.values, indices, count, to);
  } else {
    for (size_t at = 0; at < count; ++at) std::memcpy(to + at * width_, from + indices[at] * width_, width_);
  }
}

void LeafReader::add_string(View string, uint8_t* length) {
  constexpr size_t kShort = 32;  // a copy of a fixed size is far quicker, and both sides have padding
  uint8_t* const to = held_.text.room(string.size());
  string.size() <= kShort ? std::memcpy(to, string.begin, kShort) : std::memcpy(to, string.begin, string.size());
  held_.text.advance(string.size());
  store(length, static_cast<uint32_t>(string.size()));
}

Entries LeafReader::take(size_t rows) {
  Entries taken = std::exchange(held_, Entries());
  const size_t count = !repeated_ ? rows : rows < taken.starts.size() ? taken.starts[rows] : taken.count;
  held_.count = taken.count - count;
  held_.values =
      split_off(taken.values, taken.values.size() - width_ * taken.count_defined(count, taken.count, defined_));
  held_.definitions = split_off(taken.definitions, count);
  held_.repetitions = split_off(taken.repetitions, count);
  held_.starts = split_off(taken.starts, rows);
  for (size_t row = 0; row < held_.starts.size(); ++row) held_.starts[row] -= count;
  if (kind_ == ValueKind::kString) {
    size_t kept = 0;
    for (size_t at = 0; at < held_.values.size(); at += width_) kept += load<uint32_t>(held_.values.data() + at);
    held_.text = split_off(taken.text, taken.text.size() - kept);
  }
  taken.rows = rows, taken.count = count;
  row_values_ = static_cast<double>(taken.values.size()) / static_cast<double>(rows);
  row_text_ = static_cast<double>(taken.text.size()) / static_cast<double>(rows);
  return taken;
}

}  // namespace headrace::parquet
