#include "datarecord/encoder.h"

#include <stdexcept>

#include "datarecord/feature_id.h"

namespace headrace::datarecord {
namespace {

void require(bool condition) {
  if (!condition) throw std::invalid_argument("the columns are inconsistent");
}

void check_ascending(Indices indices, size_t limit) {
  require(indices.size > 0 && indices.data[0] >= 0 && std::is_sorted(indices.data, indices.data + indices.size) &&
          static_cast<size_t>(indices.data[indices.size - 1]) <= limit);
}

void check(const Lists& lists, size_t rows) {
  const bool strings = lists.type == Element::kBytes;
  if (strings) check_ascending(lists.ends, lists.data.size());
  require(lists.offsets.size == rows + 1);
  check_ascending(lists.offsets, strings ? lists.ends.size - 1 : lists.data.size() / width_of(lists.type));
}

void check(const Column& column, size_t rows) {
  const auto check_as = [&](const Lists& lists, Element type) {
    require(lists.type == type);
    check(lists, rows);
  };
  require(column.kind >= kBinary && column.kind <= kSparseTensor && column.values.type <= Element::kBool);
  require(column.present.empty() || column.present.size() == rows);
  constexpr Element kTypes[] = {Element::kBool,  Element::kFloat64, Element::kInt64, Element::kBytes,
                                Element::kBytes, Element::kFloat64, Element::kBytes};
  check_as(column.values, column.kind < kTensor ? kTypes[column.kind - 1] : column.values.type);
  if (column.kind >= kTensor) check_as(column.shape, Element::kInt64);
  if (column.kind == kSparseTensor) check_as(column.names, Element::kInt64);
  if (column.kind == kSparseContinuous) check_as(column.names, Element::kBytes);
}

// One record's list.
struct Row {
  Row(const Lists& all, size_t row)
      : lists(all),
        first(static_cast<size_t>(all.offsets.data[row])),
        count(static_cast<size_t>(all.offsets.data[row + 1]) - first) {}

  const uint8_t* number(size_t i) const { return lists.data.begin + (first + i) * width_of(lists.type); }
  View string(size_t i) const {
    return {lists.data.begin + lists.ends.data[first + i], lists.data.begin + lists.ends.data[first + i + 1]};
  }

  const Lists& lists;
  const size_t first, count;
};

class Encoder {
 public:
  explicit Encoder(Array<uint8_t>& to) : to_(to) {}

  void add_field(Kind kind, const std::vector<const Column*>& columns, size_t row) {
    const size_t start = to_.size();
    field(kind == kBinary ? thrift::kSet : thrift::kMap, kind);
    to_.push(thrift::kI64);
    if (kind != kBinary) to_.push(kValueTypes[kind]);
    const size_t counter = to_.size();
    size(0);
    uint32_t count = 0;
    for (const Column* column : columns) {
      if (!has_entry(*column, kind, row)) continue;
      word(reinterpret_cast<const uint8_t*>(&column->id));
      add_value(*column, kind, row);
      ++count;
    }
    store(to_.data() + counter, __builtin_bswap32(count));
    if (count == 0) to_.truncate(start);
  }

 private:
  static bool has_entry(const Column& column, Kind kind, size_t row) {
    if (!column.present.empty() && !column.present.begin[row]) return false;
    if (kind > kString && kind != kBlob) return true;
    const Row values(column.values, row);
    require(values.count <= 1);
    if (values.count == 0) return false;
    if (column.kind == kString) return is_utf8(values.string(0)) == (kind == kString);
    return kind != kBinary || *values.number(0);
  }

  void add_value(const Column& column, Kind kind, size_t row) {
    const Row values(column.values, row);
    switch (kind) {
      case kBinary: return;
      case kContinuous:
      case kDiscrete: return word(values.number(0));
      case kString:
      case kBlob: return string(values.string(0));
      case kSparseBinary: return list(values);
      case kSparseContinuous: return pairs(Row(column.names, row), values);
      case kTensor: return tensor(values, [&] { list(Row(column.shape, row)); });
      case kSparseTensor: return sparse_tensor(Row(column.shape, row), Row(column.names, row), values);
    }
  }

  void pairs(const Row& names, const Row& values) {
    require(names.count == values.count);
    to_.push(thrift::kString);
    to_.push(thrift::kDouble);
    size(names.count);
    for (size_t i = 0; i < names.count; ++i) {
      string(names.string(i));
      word(values.number(i));
    }
  }

  // Byte strings as a list and numbers as raw bytes, as twml writes them.
  template <class Shape>
  void tensor(const Row& values, Shape shape) {
    if (values.lists.type == Element::kBytes) {
      field(thrift::kStruct, 2);
      field(thrift::kList, 1);
      list(values);
      field(thrift::kList, 2);
    } else {
      field(thrift::kStruct, 1);
      field(thrift::kI32, 1);
      size(static_cast<size_t>(values.lists.type));
      field(thrift::kString, 2);
      string({values.number(0), values.number(values.count)});
      field(thrift::kList, 3);
    }
    shape();
    stop(2);
  }

  void sparse_tensor(const Row& shape, const Row& indices, const Row& values) {
    require(indices.count == shape.count * values.count);
    field(thrift::kStruct, 1);
    field(thrift::kList, 1);
    list(shape);
    field(thrift::kStruct, 2);
    field(thrift::kList, 1);
    list(indices);
    field(thrift::kList, 2);
    sizes({shape.count, values.count});
    stop(1);
    field(thrift::kStruct, 3);
    tensor(values, [&] { sizes({values.count}); });
    stop(2);
  }

  // Of byte strings or of int64.
  void list(const Row& values) {
    const bool strings = values.lists.type == Element::kBytes;
    to_.push(strings ? thrift::kString : thrift::kI64);
    size(values.count);
    for (size_t i = 0; i < values.count; ++i) strings ? string(values.string(i)) : word(values.number(i));
  }

  void sizes(std::initializer_list<uint64_t> values) {
    to_.push(thrift::kI64);
    size(values.size());
    for (const uint64_t value : values) put(__builtin_bswap64(value));
  }

  void field(thrift::Type type, uint8_t id) {
    for (const uint8_t byte : {uint8_t{type}, uint8_t{0}, id}) to_.push(byte);
  }
  void stop(int structs) {
    while (structs--) to_.push(thrift::kStop);
  }
  void word(const uint8_t* from) { put(__builtin_bswap64(load<uint64_t>(from))); }
  void size(size_t value) {
    if (value > INT32_MAX) throw std::length_error("a value of a DataRecord cannot take 2 GiB");
    put(__builtin_bswap32(static_cast<uint32_t>(value)));
  }
  void string(View text) {
    size(text.size());
    std::copy(text.begin, text.end, to_.room(text.size()));
    to_.advance(text.size());
  }
  template <class T>
  void put(T value) {
    store(to_.room(sizeof value), value);
    to_.advance(sizeof value);
  }

  Array<uint8_t>& to_;
};

}  // namespace

void encode(const std::vector<Column>& columns, size_t rows, Array<uint8_t>& data, Array<int64_t>& ends) {
  std::vector<const Column*> by_kind[kSparseTensor + 1];
  for (const Column& column : columns) {
    check(column, rows);
    by_kind[column.kind].push_back(&column);
    if (column.kind == kString) by_kind[kBlob].push_back(&column);
  }
  Encoder encoder(data);
  for (size_t row = 0; row < rows; ++row) {
    for (int kind = kBinary; kind <= kSparseTensor; ++kind) {
      if (!by_kind[kind].empty()) encoder.add_field(static_cast<Kind>(kind), by_kind[kind], row);
    }
    data.push(thrift::kStop);
    ends.push(static_cast<int64_t>(data.size()));
  }
}

}  // namespace headrace::datarecord
