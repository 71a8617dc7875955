#include "arrow/column.h"

#include <charconv>
#include <stdexcept>
#include <string>
#include <tuple>

namespace headrace {
namespace {

constexpr size_t kViewSize = 16, kLongestInlineView = 12, kOffsetSize = 8;
constexpr int64_t kNullableFlag = 2;

void require(bool condition) {
  if (HR_UNLIKELY(!condition)) throw std::out_of_range("an Arrow array points outside its values");
}

size_t number_in(std::string_view text) {
  uint32_t number = 0;
  require(std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc());
  return number;
}

bool starts_with(std::string_view text, std::string_view prefix) { return text.substr(0, prefix.size()) == prefix; }

// 0 if the type is not a number, a decimal or a time.
size_t fixed_width(std::string_view format) {
  if (format == "c" || format == "C") return 1;
  if (format == "s" || format == "S" || format == "e") return 2;
  if (format == "i" || format == "I" || format == "f" || format == "tdD" || format == "tts" || format == "ttm")
    return 4;
  if (format == "tin") return 16;
  if (format == "tiM") return 4;
  if (format == "l" || format == "L" || format == "g" || starts_with(format, "t")) return 8;
  if (!starts_with(format, "d:")) return 0;
  const size_t last = format.rfind(',');
  return last == format.find(',') ? 16 : number_in(format.substr(last + 1)) / 8;
}

std::tuple<ArrowLayout::Kind, ArrowLayout::Lengths, size_t> layout_of(std::string_view format) {
  using Kind = ArrowLayout::Kind;
  using Lengths = ArrowLayout::Lengths;
  if (format == "n") return {Kind::kNull, Lengths::kEqual, 0};
  if (format == "b") return {Kind::kBits, Lengths::kEqual, 1};
  if (format == "u" || format == "z") return {Kind::kStrings, Lengths::kOffsets, 4};
  if (format == "U" || format == "Z") return {Kind::kStrings, Lengths::kOffsets, 8};
  if (format == "vu" || format == "vz") return {Kind::kStrings, Lengths::kViews, kViewSize};
  if (starts_with(format, "w:")) return {Kind::kStrings, Lengths::kEqual, number_in(format.substr(2))};
  if (format == "+l" || format == "+m") return {Kind::kLists, Lengths::kOffsets, 4};
  if (format == "+L") return {Kind::kLists, Lengths::kOffsets, 8};
  if (format == "+vl") return {Kind::kLists, Lengths::kViews, 4};
  if (format == "+vL") return {Kind::kLists, Lengths::kViews, 8};
  if (starts_with(format, "+w:")) return {Kind::kLists, Lengths::kEqual, number_in(format.substr(3))};
  if (format == "+s") return {Kind::kStruct, Lengths::kEqual, 0};
  if (const size_t width = fixed_width(format)) return {Kind::kFixed, Lengths::kEqual, width};
  throw std::invalid_argument("unsupported Arrow format " + std::string(format));
}

}  // namespace

ArrowLayout::ArrowLayout(const ArrowSchema& schema) : nullable(schema.flags & kNullableFlag) {
  std::tie(kind, lengths, width) = layout_of(schema.format);
}

ArrowColumn::ArrowColumn(const ArrowSchema& schema, const ArrowArray& array) : ArrowLayout(schema) {
  require(array.length >= 0 && array.offset >= 0 && array.n_children == schema.n_children);
  length = static_cast<size_t>(array.length), offset = static_cast<size_t>(array.offset);
  if (kind == Kind::kNull) return;
  const auto buffer = [&array](int64_t index) {
    require(index < array.n_buffers);
    return static_cast<const uint8_t*>(array.buffers[index]);
  };
  if (array.null_count) validity = buffer(0);
  if (kind != Kind::kStruct && !(kind == Kind::kLists && lengths == Lengths::kEqual)) data = buffer(1);
  children.reserve(static_cast<size_t>(array.n_children));
  for (int64_t i = 0; i < array.n_children; ++i) children.emplace_back(*schema.children[i], *array.children[i]);

  if (schema.dictionary) {
    require(array.dictionary && kind == Kind::kFixed && width <= 8 && children.empty());
    kind = Kind::kDictionary;
    children.emplace_back(*schema.dictionary, *array.dictionary);
  } else if (kind == Kind::kStruct) {
    for (const ArrowColumn& child : children) require(child.length >= offset + length);
  } else if (kind == Kind::kLists) {
    require(children.size() == 1);
    if (lengths == Lengths::kViews) view_sizes = buffer(2);
  } else if (kind == Kind::kStrings && lengths == Lengths::kOffsets) {
    buffers.push_back({buffer(2), buffer(2) + (length ? integer(data, length) : 0)});
  } else if (kind == Kind::kStrings && lengths == Lengths::kViews) {
    const uint8_t* const sizes = buffer(array.n_buffers - 1);
    for (int64_t i = 2; i + 1 < array.n_buffers; ++i) {
      buffers.push_back({buffer(i), buffer(i) + load<uint64_t>(sizes + 8 * (i - 2))});
    }
  }
}

// Unsigned, so that a negative one fails the check of its upper bound.
size_t ArrowColumn::integer(const uint8_t* from, size_t row) const {
  from += (offset + row) * width;
  return width == 4   ? load<uint32_t>(from)
         : width == 8 ? load<uint64_t>(from)
         : width == 2 ? load<uint16_t>(from)
                      : *from;
}

ArrowColumn::Range ArrowColumn::items(size_t row) const {
  Range range{(offset + row) * width, (offset + row + 1) * width};
  if (lengths != Lengths::kEqual) {
    range.start = integer(data, row);
    range.stop = lengths == Lengths::kOffsets ? integer(data, row + 1) : range.start + integer(view_sizes, row);
  }
  require(range.start <= range.stop && range.stop <= children[0].length);
  return range;
}

size_t ArrowColumn::entry(size_t row) const {
  const size_t index = integer(data, row);
  require(index < children[0].length);
  return index;
}

View ArrowColumn::string(size_t row) const {
  const uint8_t* const at = value(row);
  if (lengths == Lengths::kEqual) return {at, at + width};
  size_t buffer = 0, start, stop;
  if (lengths == Lengths::kOffsets) {
    start = integer(data, row), stop = integer(data, row + 1);
  } else {
    const size_t size = load<uint32_t>(at);
    if (size <= kLongestInlineView) return {at + 4, at + 4 + size};
    buffer = load<uint32_t>(at + 8), start = load<uint32_t>(at + 12), stop = start + size;
  }
  require(buffer < buffers.size() && start <= stop && stop <= buffers[buffer].size());
  return {buffers[buffer].begin + start, buffers[buffer].begin + stop};
}

bool ArrowColumn::has_equal_sizes() const { return children.empty() && lengths == Lengths::kEqual; }

size_t ArrowColumn::size_of(Range rows) const {
  const size_t count = rows.stop - rows.start;
  if (has_equal_sizes() || !count) return count * width;
  size_t size = 0;
  if (kind == Kind::kStruct) {
    for (const ArrowColumn& child : children) size += child.size_of({offset + rows.start, offset + rows.stop});
    return size;
  }
  for (size_t row = rows.start; row < rows.stop; ++row) {
    if (is_null(row)) continue;
    if (kind == Kind::kStrings) {
      size += string(row).size();
    } else {
      size += children[0].size_of(kind == Kind::kLists ? items(row) : Range{entry(row), entry(row) + 1});
    }
  }
  return size + count * kOffsetSize;
}

void ArrowColumn::add_up_sizes(int64_t* totals) const {
  require(kind == Kind::kStruct);
  size_t common = 0;
  std::vector<const ArrowColumn*> varying;
  for (const ArrowColumn& child : children) {
    if (child.has_equal_sizes()) {
      common += child.width;
    } else {
      varying.push_back(&child);
    }
  }
  int64_t total = totals[0] = 0;
  for (size_t row = 0; row < length; ++row) {
    size_t size = common;
    for (const ArrowColumn* child : varying) size += child->size_of({offset + row, offset + row + 1});
    totals[row + 1] = total += static_cast<int64_t>(size);
  }
}

}  // namespace headrace
