#include "parquet/snappy.h"

#include <array>

#include "core/simd.h"

namespace headrace::parquet {
namespace {

constexpr size_t kLongestCopy = 64, kMostGrowth = 22;  // a copy of 64 bytes takes three
constexpr size_t kVector = 16;                         // a short element is shorter
// The most that a stride of short elements reads and writes. A copy of 11 bytes takes two.
constexpr size_t kStride = 512, kStrideInput = kStride + 2 * kVector, kStrideOutput = 6 * kStrideInput;

constexpr size_t length_of(size_t tag) { return (tag & 3) == 1 ? 4 + (tag >> 2 & 7) : (tag >> 2) + 1; }

// What a tag says. In `offset` are its own bits of a copy's offset, and `mask` selects those that follow it. A literal
// has its length for an offset and a long element has 0, so that one comparison finds all that need care.
struct Element {
  uint16_t offset, mask;
  uint32_t length;
};

constexpr auto kElements = [] {
  std::array<Element, 256> elements{};
  for (size_t tag = 0; tag < 256; ++tag) {
    const auto length = static_cast<uint16_t>(length_of(tag));
    elements[tag] = length >= kVector || (tag & 3) == 3 ? Element{0, 0, length}
                    : (tag & 3) == 0                    ? Element{length, 0, length}
                    : (tag & 3) == 1                    ? Element{static_cast<uint16_t>(tag >> 5 << 8), 0xff, length}
                                                        : Element{0, 0xffff, length};
  }
  return elements;
}();

size_t next_number(View& stream, size_t size) {
  return load<uint32_t>(next_bytes(stream, size).begin) & (UINT32_MAX >> (32 - 8 * size));
}

View next_literal(View& stream, size_t tag) {
  return next_bytes(stream, tag >> 2 < 60 ? length_of(tag) : next_number(stream, (tag >> 2) - 59) + 1);
}

// Any one element, with every check.
uint8_t* copy_element(View& stream, uint8_t* start, uint8_t* to, uint8_t* end) {
  const size_t tag = *stream.begin++, kind = tag & 3;
  if (kind == 0) {
    const View literal = next_literal(stream, tag);
    require(literal.size() <= static_cast<size_t>(end - to));
    std::memcpy(to, literal.begin, literal.size());
    return to + literal.size();
  }
  const size_t length = length_of(tag);
  const size_t offset = kind == 1 ? tag >> 5 << 8 | next_number(stream, 1) : next_number(stream, 2 * kind - 2);
  require(offset - 1 < static_cast<size_t>(to - start) && length <= static_cast<size_t>(end - to));
  static_assert(kLongestCopy <= kPadding);
  if (offset >= 8) {
    for (size_t at = 0; at < length; at += 8) store(to + at, load<uint64_t>(to + at - offset));
  } else {
    for (size_t at = 0; at < length; ++at) to[at] = *(to + at - offset);
  }
  return to + length;
}

// Columns of numbers compress to short literals and copies, in an order that no branch predictor learns. So both take
// the same steps here. Returns false, having done nothing, for an element that is long or overlaps itself.
bool copy_short_element(const uint8_t* from, const uint8_t* start, uint8_t*& to) {
  const Element& element = kElements[*from];
  const size_t offset = element.offset + (load<uint16_t>(from + 1) & size_t{element.mask}), length = element.length;
  if (HR_UNLIKELY(offset < length || offset > static_cast<size_t>(to - start))) return false;
  const uint8_t *literal = from + 1, *earlier = to - offset;
  asm("" : "+r"(literal), "+r"(earlier));  // or the compiler would branch after all
  std::memmove(to, element.mask ? earlier : literal, kVector);
  to += length;
  return true;
}

// Each element's place follows from the one before, and that chain of loads would set the pace. So vectors first work
// out, for every byte as if it were a tag, how far one short element reaches from there, and how far two do.
struct Reaches {
  uint8_t one[kStride], two[kStride];

  template <class Ops>
  Reaches(Ops, const uint8_t* from) {
    const auto sizes_at = [from](size_t at) -> Bytes16 {
      const auto tags = load<Bytes16>(from + at);
      return (tags & 3) == 0 ? (tags >> 2) + 2 : (tags & 3) + 1;
    };
    const auto within = [](Bytes16 places) -> Bytes16 { return places < 16 ? places : Bytes16{} + kPickZero; };
    Bytes16 sizes = sizes_at(0);
    for (size_t at = 0; at < kStride; at += kVector) {
      const Bytes16 following = sizes_at(at + kVector);
      const Bytes16 seconds = sizes + Bytes16{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
      store(one + at, sizes);
      store<Bytes16>(two + at, sizes + Ops::pick(sizes, within(seconds)) + Ops::pick(following, within(seconds - 16)));
      sizes = following;
    }
  }
};

// Copies the elements that start in the next kStride bytes or so, while the output has room for any short ones.
template <class Ops>
uint8_t* copy_stride(Ops ops, View& stream, uint8_t* start, uint8_t* to, uint8_t* end) {
  const uint8_t* const from = stream.begin;
  const Reaches reaches(ops, from);
  size_t at = 0;
  while (at < kStride) {
    if (copy_short_element(from + at, start, to)) {
      if (copy_short_element(from + at + reaches.one[at], start, to)) {
        at += reaches.two[at];
        continue;
      }
      at += reaches.one[at];
    }
    View rest{from + at, stream.end};
    to = copy_element(rest, start, to, end);
    at = static_cast<size_t>(rest.begin - from);
    if (static_cast<size_t>(end - to) < kStrideOutput) break;
  }
  stream.begin = from + at;
  return to;
}

}  // namespace

View snappy_decompress(View stream, size_t size, Block& room) {
  require(next_varint(stream) == size && size / kMostGrowth <= stream.size());
  if (View rest = stream; !rest.empty() && (*rest.begin & 3) == 0) {
    const View literal = next_literal(rest, *rest.begin++);
    if (literal.size() == size && rest.empty()) return literal;
  }
  room = Block(size);
  uint8_t *const start = room.data(), *const end = start + size;
  uint8_t* to = with_ops([&stream, start, end](auto ops) {
    uint8_t* at = start;
    while (stream.size() >= kStrideInput && static_cast<size_t>(end - at) >= kStrideOutput) {
      at = copy_stride(ops, stream, start, at, end);
    }
    return at;
  });
  while (!stream.empty()) to = copy_element(stream, start, to, end);
  require(to == end);
  return {start, end};
}

}  // namespace headrace::parquet
