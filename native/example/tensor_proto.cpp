#include "example/tensor_proto.h"

#include <algorithm>

namespace headrace {
namespace {

enum WireType : unsigned { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Field numbers of TensorProto.
enum : uint64_t {
  kType = 1,
  kShape = 2,
  kContent = 4,
  kFloats = 5,
  kDoubles = 6,
  kInts = 7,
  kStrings = 8,
  kComplexFloats = 9,
  kInt64s = 10,
  kBools = 11,
  kComplexDoubles = 12,
  kHalves = 13,
  kUint32s = 16,
  kUint64s = 17,
};

constexpr uint64_t kMostElements = uint64_t{1} << 48;

// How the elements of one DataType are stored when they are not raw content.
struct Layout {
  uint64_t field = 0;  // 0 for a type that cannot be read
  WireType wire = kVarint;
  size_t width = 0;  // 0 for strings
  int64_t lowest = INT64_MIN, highest = INT64_MAX;
};

Layout layout_of(uint64_t type) {
  switch (type) {
    case 1: return {kFloats, kFixed32, 4};
    case 2: return {kDoubles, kFixed64, 8};
    case 3:
    case 13: return {kInts, kVarint, 4, INT32_MIN, INT32_MAX};
    case 4:
    case 12: return {kInts, kVarint, 1, 0, UINT8_MAX};
    case 5:
    case 15: return {kInts, kVarint, 2, INT16_MIN, INT16_MAX};
    case 6:
    case 11: return {kInts, kVarint, 1, INT8_MIN, INT8_MAX};
    case 7: return {kStrings, kDelimited, 0};
    case 8: return {kComplexFloats, kFixed32, 8};
    case 9: return {kInt64s, kVarint, 8};
    case 10: return {kBools, kVarint, 1, 0, 1};
    case 14:
    case 19: return {kHalves, kVarint, 2, 0, UINT16_MAX};
    case 16:
    case 17: return {kInts, kVarint, 2, 0, UINT16_MAX};
    case 18: return {kComplexDoubles, kFixed64, 16};
    case 22: return {kUint32s, kVarint, 4, 0, UINT32_MAX};
    case 23: return {kUint64s, kVarint, 8};
    default: return {};
  }
}

struct WireField {
  uint64_t number = 0, value = 0;  // `value` is that of a varint
  unsigned wire = kVarint;
  View body;
};

bool take_any_field(View& input, WireField& field) {
  uint64_t tag;
  if (!take_varint(input, tag) || tag < 8) return false;
  field.number = tag >> 3;
  field.wire = tag & 7;
  if (field.wire == kDelimited) return take_delimited(input, field.body);
  field.body.begin = input.begin;
  if (field.wire == kVarint) {
    if (!take_varint(input, field.value)) return false;
  } else {
    const size_t size = field.wire == kFixed64 ? 8 : 4;
    if ((field.wire != kFixed64 && field.wire != kFixed32) || input.size() < size) return false;
    input.begin += size;
  }
  field.body.end = input.begin;
  return true;
}

template <class Visit>
bool for_each_field(View message, Visit visit) {
  for (WireField field; !message.empty();) {
    if (!take_any_field(message, field) || !visit(field)) return false;
  }
  return true;
}

class Tensor {
 public:
  // Appends the shape to `sizes`, unless that is null. A type that cannot be read passes, with no elements checked.
  bool parse(View message, Array<int64_t>* sizes) {
    message_ = message;
    const bool whole = for_each_field(message, [&](const WireField& field) {
      if (field.number == kType) type = field.value;
      if (field.number == kContent) content_ = field.body;
      if (field.number == kShape) return field.wire == kDelimited && add_sizes(field.body, sizes);
      return field.number == kType ? field.wire == kVarint : field.number != kContent || field.wire == kDelimited;
    });
    if (!whole || type == 0 || type > INT32_MAX) return false;
    layout_ = layout_of(type);
    return !layout_.field || measure();
  }

  bool readable() const { return layout_.field != 0; }

  void append_to(TensorElements& to) const {
    const size_t start = to.values.size();
    const auto append = [&](View bytes) {
      if (!bytes.empty()) std::memcpy(to.values.room(bytes.size()), bytes.begin, bytes.size());
      to.values.advance(bytes.size());
      if (!layout_.width) to.string_offsets.push(static_cast<int64_t>(to.values.size()));
    };
    for_each_piece(append);
    if (!layout_.width) {
      for (uint64_t index = stored_; index < count_; ++index) append(last_string_);
    } else if (filled) {
      uint8_t* const rest = to.values.room(filled);
      if (to.values.size() == start) {
        std::memset(rest, 0, filled);
      } else {
        for (size_t at = 0; at < filled; at += layout_.width)
          std::memcpy(rest + at, rest - layout_.width, layout_.width);
      }
      to.values.advance(filled);
    }
  }

  uint64_t type = 0, filled = 0;

 private:
  bool add_sizes(View shape, Array<int64_t>* sizes) {
    return for_each_field(shape, [&](const WireField& field) {
      if (field.number == 3) return field.wire == kVarint && !field.value;  // unknown_rank
      if (field.number != 2) return true;
      uint64_t size = 0;
      const bool whole = field.wire == kDelimited && for_each_field(field.body, [&](const WireField& inner) {
                           if (inner.number == 1) size = inner.value;
                           return inner.number != 1 || inner.wire == kVarint;
                         });
      // Bounded with zeros left out, so that the product of any of the sizes is safe to take.
      if (!whole || __builtin_mul_overflow(span_, std::max<uint64_t>(size, 1), &span_) || span_ > kMostElements) {
        return false;
      }
      count_ *= size;
      if (sizes) sizes->push(static_cast<int64_t>(size));
      return true;
    });
  }

  bool measure() {
    uint64_t bytes = 0;
    const bool whole = for_each_piece([&](View piece) {
      bytes += piece.size();
      ++stored_;
      if (!layout_.width) last_string_ = piece;
    });
    if (layout_.width) stored_ = bytes / layout_.width;
    if (!whole || (layout_.width && bytes % layout_.width) || stored_ > count_) return false;
    if (!content_.empty() && stored_ != count_) return false;
    const uint64_t each = layout_.width ? layout_.width : sizeof(int64_t) + last_string_.size();
    if (__builtin_mul_overflow(count_ - stored_, each, &filled) || filled > INT64_MAX) filled = INT64_MAX;
    return true;
  }

  // Calls `visit(View)` on each string, or on the little-endian bytes of some numbers.
  template <class Visit>
  bool for_each_piece(Visit visit) const {
    const bool listed = for_each_field(message_, [&](const WireField& field) {
      if (field.number < kFloats || field.number > kUint64s) return true;
      if (field.number != layout_.field || !content_.empty()) return field.body.empty();
      if (field.wire != kDelimited && field.wire != layout_.wire) return false;
      if (layout_.wire == kVarint) return for_each_varint(field.body, visit);
      visit(field.body);
      return layout_.wire == kDelimited || field.body.size() % (layout_.wire == kFixed32 ? 4 : 8) == 0;
    });
    if (!listed || content_.empty()) return listed;
    if (!layout_.width) return for_each_content_string(visit);
    visit(content_);
    return layout_.field != kBools || std::all_of(content_.begin, content_.end, [](uint8_t byte) { return byte < 2; });
  }

  template <class Visit>
  bool for_each_varint(View run, Visit& visit) const {
    for (uint64_t bits; !run.empty();) {
      if (!take_varint(run, bits)) return false;
      if (static_cast<int64_t>(bits) < layout_.lowest || static_cast<int64_t>(bits) > layout_.highest) return false;
      uint8_t bytes[8];
      store(bytes, bits);
      visit(View{bytes, bytes + layout_.width});
    }
    return true;
  }

  // Raw strings are all their lengths, and then all their bytes.
  template <class Visit>
  bool for_each_content_string(Visit& visit) const {
    View lengths = content_, rest = content_;
    uint64_t size;
    for (uint64_t index = 0; index < count_; ++index) {
      if (!take_varint(rest, size)) return false;
    }
    for (uint64_t index = 0; index < count_; ++index) {
      if (!take_varint(lengths, size) || size > rest.size()) return false;
      visit(View{rest.begin, rest.begin + size});
      rest.begin += size;
    }
    return rest.empty();
  }

  View message_, content_, last_string_;
  Layout layout_;
  uint64_t count_ = 1, span_ = 1, stored_ = 0;
};

}  // namespace

void describe_tensor(View message, TensorDescriptions& to) {
  const size_t start = to.sizes.size();
  Tensor tensor;
  const bool whole = tensor.parse(message, &to.sizes);
  if (!whole) to.sizes.truncate(start);
  to.types.push(whole ? static_cast<int64_t>(tensor.type) : kMalformedTensor);
  to.size_offsets.push(static_cast<int64_t>(to.sizes.size()));
  to.filled.push(static_cast<int64_t>(tensor.filled));
}

bool append_tensor(View message, int64_t type, uint64_t most_filled, TensorElements& to) {
  Tensor tensor;
  if (!tensor.parse(message, nullptr) || !tensor.readable()) return false;
  if (static_cast<int64_t>(tensor.type) != type || tensor.filled > most_filled) return false;
  tensor.append_to(to);
  return true;
}

}  // namespace headrace
