// Unaligned loads, varints and byte views.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian machines are supported");

#define HR_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HR_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

namespace headrace {

template <class T>
inline T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
inline void store(uint8_t* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

struct View {
  const uint8_t* begin = nullptr;
  const uint8_t* end = nullptr;

  size_t size() const { return static_cast<size_t>(end - begin); }
  bool empty() const { return begin == end; }
  std::string_view text() const { return {reinterpret_cast<const char*>(begin), size()}; }
};

// Consumes one varint from the front of `input`. False if it is cut short or longer than ten bytes.
inline bool take_varint(View& input, uint64_t& value) {
  if (HR_LIKELY(!input.empty() && *input.begin < 0x80)) {
    value = *input.begin++;
    return true;
  }
  value = 0;
  for (int shift = 0; shift < 70 && !input.empty(); shift += 7) {
    const uint8_t byte = *input.begin++;
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Consumes a varint length and that many bytes. False if they overrun `input`.
inline bool take_delimited(View& input, View& body) {
  uint64_t size;
  if (!take_varint(input, size) || size > input.size()) return false;
  body = {input.begin, input.begin + size};
  input.begin = body.end;
  return true;
}

// The value of a varint of at most eight bytes, given as a word that is zero past its last byte.
// Shifts rather than PEXT, which takes hundreds of cycles on AMD processors before Zen 3.
inline uint64_t pack_varint(uint64_t word) {
  word = (word & 0x007f007f007f007f) | ((word & 0x7f007f007f007f00) >> 1);
  word = (word & 0x00003fff00003fff) | ((word & 0x3fff00003fff0000) >> 2);
  return (word & 0x000000000fffffff) | ((word & 0x0fffffff00000000) >> 4);
}

}  // namespace headrace
