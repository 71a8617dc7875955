#include "example/encoder.h"

#include <stdexcept>

#include "core/crc32c.h"
#include "tfrecord/frame.h"

namespace headrace {
namespace {

[[noreturn]] void refuse() { throw std::out_of_range("offsets point outside the values"); }

// Returns how many runs `offsets` cuts from `values` values.
size_t checked_runs(Offsets offsets, size_t values) {
  if (!offsets.size) refuse();
  int64_t last = 0;
  for (size_t i = 0; i < offsets.size; last = offsets.data[i++]) {
    if (offsets.data[i] < last) refuse();
  }
  if (static_cast<uint64_t>(last) > values) refuse();
  return offsets.size - 1;
}

void check(const ColumnToEncode& column, size_t rows) {
  size_t count = column.kind == Kind::kBytes   ? checked_runs(column.strings, column.values.size())
                 : column.kind == Kind::kFloat ? column.values.size() / 4
                 : column.kind == Kind::kInt64 ? column.values.size() / 8
                                               : 0;
  count = column.entries.data ? checked_runs(column.entries, count) : column.width ? count / column.width : SIZE_MAX;
  if (column.steps.data) count = checked_runs(column.steps, count);
  if (count < rows || (!column.present.empty() && column.present.size() < rows)) refuse();
}

size_t varint_size(uint64_t value) { return static_cast<size_t>(70 - __builtin_clzll(value | 1)) / 7; }
size_t field_size(size_t body) { return 1 + varint_size(body) + body; }

uint8_t* put_varint(uint8_t* to, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = static_cast<uint8_t>(value | 0x80);
  *to++ = static_cast<uint8_t>(value);
  return to;
}

uint8_t* put_head(uint8_t* to, uint8_t tag, size_t body) {
  *to++ = tag;
  return put_varint(to, body);
}

uint8_t* put_field(uint8_t* to, const uint8_t* body, size_t size) {
  to = put_head(to, kField1, size);
  if (size) std::memcpy(to, body, size);
  return to + size;
}

struct Run {
  size_t start, stop;
};

Run run_at(Offsets offsets, size_t index) {
  return {static_cast<size_t>(offsets.data[index]), static_cast<size_t>(offsets.data[index + 1])};
}

// One Feature, measured. A message's size precedes it, so all of a record is measured before any is written.
class Entry {
 public:
  Entry(const ColumnToEncode& column, size_t index)
      : column_(&column),
        run_(column.entries.data ? run_at(column.entries, index)
                                 : Run{index * column.width, (index + 1) * column.width}) {
    if (column.kind == Kind::kFloat) {
      payload_ = 4 * (run_.stop - run_.start);
    } else if (column.kind == Kind::kInt64) {
      for (size_t i = run_.start; i < run_.stop; ++i) payload_ += varint_size(integer(i));
    } else {
      for (size_t i = run_.start; i < run_.stop; ++i) payload_ += field_size(string(i).size());
    }
  }

  size_t size() const { return column_->kind == Kind::kNone ? 0 : field_size(list_size()); }

  uint8_t* put(uint8_t* to) const {
    const Kind kind = column_->kind;
    if (kind == Kind::kNone) return to;
    to = put_head(to, static_cast<uint8_t>(static_cast<int>(kind) << 3 | 2), list_size());
    if (!payload_) return to;
    if (kind == Kind::kFloat) return put_field(to, column_->values.begin + 4 * run_.start, payload_);
    if (kind == Kind::kInt64) {
      to = put_head(to, kField1, payload_);
      for (size_t i = run_.start; i < run_.stop; ++i) to = put_varint(to, integer(i));
    } else {
      for (size_t i = run_.start; i < run_.stop; ++i) to = put_field(to, string(i).begin, string(i).size());
    }
    return to;
  }

 private:
  size_t list_size() const { return column_->kind == Kind::kBytes || !payload_ ? payload_ : field_size(payload_); }
  uint64_t integer(size_t index) const { return load<uint64_t>(column_->values.begin + 8 * index); }
  View string(size_t index) const {
    const Run bytes = run_at(column_->strings, index);
    return {column_->values.begin + bytes.start, column_->values.begin + bytes.stop};
  }

  const ColumnToEncode* column_;
  Run run_;
  size_t payload_ = 0;
};

// The features, or the feature lists, of one record at a time.
class Map {
 public:
  Map(const std::vector<ColumnToEncode>& columns, bool lists) : lists_(lists) {
    for (const ColumnToEncode& column : columns) {
      if ((column.steps.data != nullptr) == lists) columns_.push_back(&column);
    }
  }

  // Returns the size of the whole field.
  size_t measure(size_t row) {
    entries_.clear();
    items_.clear();
    size_ = 0;
    for (const ColumnToEncode* column : columns_) {
      if (!column->present.empty() && !column->present.begin[row]) continue;
      const Run run = lists_ ? run_at(column->steps, row) : Run{row, row + 1};
      size_t value = 0;
      for (size_t index = run.start; index < run.stop; ++index) {
        const size_t feature = entries_.emplace_back(*column, index).size();
        value += lists_ ? field_size(feature) : feature;
      }
      items_.push_back({column->key, run.stop - run.start, value});
      size_ += field_size(items_.back().size());
    }
    return omitted() ? 0 : field_size(size_);
  }

  uint8_t* put(uint8_t* to) const {
    if (omitted()) return to;
    to = put_head(to, lists_ ? kField2 : kField1, size_);
    const Entry* entry = entries_.data();
    for (const Item& item : items_) {
      to = put_field(put_head(to, kField1, item.size()), item.key.begin, item.key.size());
      to = put_head(to, kField2, item.value_size);
      for (size_t i = 0; i < item.entries; ++i, ++entry) {
        to = entry->put(lists_ ? put_head(to, kField1, entry->size()) : to);
      }
    }
    return to;
  }

 private:
  struct Item {
    View key;
    size_t entries, value_size;
    size_t size() const { return field_size(key.size()) + field_size(value_size); }
  };

  bool omitted() const { return lists_ && items_.empty(); }

  bool lists_;
  std::vector<const ColumnToEncode*> columns_;
  std::vector<Item> items_;
  std::vector<Entry> entries_;
  size_t size_ = 0;
};

}  // namespace

Serialized encode_examples(const std::vector<ColumnToEncode>& columns, size_t rows) {
  for (const ColumnToEncode& column : columns) check(column, rows);
  Map features(columns, false), lists(columns, true);
  Serialized records;
  records.offsets.room(rows + 1);
  records.offsets.push(0);
  for (size_t row = 0; row < rows; ++row) {
    const size_t size = features.measure(row) + lists.measure(row);
    lists.put(features.put(records.data.room(size)));
    records.data.advance(size);
    records.offsets.push(static_cast<int64_t>(records.data.size()));
  }
  return records;
}

Serialized frame_tfrecords(View data, Offsets offsets) {
  const size_t rows = checked_runs(offsets, data.size());
  Serialized frames;
  frames.offsets.room(rows + 1);
  frames.offsets.push(0);
  uint8_t* to = frames.data.room(static_cast<size_t>(offsets.data[rows] - offsets.data[0]) + rows * kFramingSize);
  for (size_t row = 0; row < rows; ++row) {
    const View record{data.begin + offsets.data[row], data.begin + offsets.data[row + 1]};
    store<uint64_t>(to, record.size());
    store(to + 8, mask_crc(crc32c({to, to + 8})));
    if (!record.empty()) std::memcpy(to + kHeaderSize, record.begin, record.size());
    store(to + kHeaderSize + record.size(), mask_crc(crc32c(record)));
    to += record.size() + kFramingSize;
    frames.data.advance(record.size() + kFramingSize);
    frames.offsets.push(static_cast<int64_t>(frames.data.size()));
  }
  return frames;
}

}  // namespace headrace
