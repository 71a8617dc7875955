// Thrift's binary protocol: big-endian, and with no length around a struct or a container.
#pragma once

#include "core/bytes.h"

namespace headrace::thrift {

enum Type : uint8_t {
  kStop = 0,
  kBool = 2,
  kByte = 3,
  kDouble = 4,
  kI16 = 6,
  kI32 = 8,
  kI64 = 10,
  kString = 11,
  kStruct = 12,
  kMap = 13,
  kSet = 14,
  kList = 15,
  kUuid = 16,
};

enum class Verdict { kSound, kMalformed, kTooDeep };

inline int64_t load_i64(const uint8_t* from) { return static_cast<int64_t>(__builtin_bswap64(load<uint64_t>(from))); }
inline int32_t load_i32(const uint8_t* from) { return static_cast<int32_t>(__builtin_bswap32(load<uint32_t>(from))); }
inline double load_double(const uint8_t* from) {
  const int64_t bits = load_i64(from);
  return load<double>(reinterpret_cast<const uint8_t*>(&bits));
}

// The fewest bytes that a value takes, or 0 if there is no such type.
constexpr size_t least_size(uint8_t type) {
  constexpr uint8_t kSizes[] = {0, 0, 1, 1, 8, 0, 2, 0, 4, 0, 8, 4, 1, 6, 5, 5, 16};
  return type < sizeof kSizes ? kSizes[type] : 0;
}
constexpr bool has_fixed_size(uint8_t type) { return type < kString || type == kUuid; }

// Each of these consumes the front of `input`, and returns false if that is not what was expected.

inline bool take_bytes(View& input, size_t size, View& bytes) {
  if (HR_UNLIKELY(size > input.size())) return false;
  bytes = {input.begin, input.begin + size};
  input.begin = bytes.end;
  return true;
}

inline bool take_i64(View& input, int64_t& value) {
  View bytes;
  return take_bytes(input, 8, bytes) && (value = load_i64(bytes.begin), true);
}

// A count of things that take at least `each` bytes, all of which must still be there.
inline bool take_count(View& input, size_t each, size_t& count) {
  View bytes;
  if (!take_bytes(input, 4, bytes) || load_i32(bytes.begin) < 0) return false;
  count = static_cast<size_t>(load_i32(bytes.begin));
  return uint64_t{count} * each <= input.size();
}

inline bool take_string(View& input, View& text) {
  size_t size;
  return take_count(input, 1, size) && take_bytes(input, size, text);
}

// `id` is left alone for kStop, which ends a struct.
inline bool take_field(View& input, uint8_t& type, int& id) {
  if (HR_UNLIKELY(input.empty())) return false;
  type = *input.begin++;
  View bytes;
  return type == kStop || (take_bytes(input, 2, bytes) && (id = bytes.begin[0] << 8 | bytes.begin[1], true));
}

// The header of a list or a set. The element types of an empty container do not matter.
inline bool take_list(View& input, Type element, size_t& count) {
  View types;
  return take_bytes(input, 1, types) && take_count(input, least_size(element), count) &&
         (types.begin[0] == element || count == 0);
}

inline bool take_map(View& input, Type key, Type value, size_t& count) {
  View types;
  return take_bytes(input, 2, types) && take_count(input, least_size(key) + least_size(value), count) &&
         ((types.begin[0] == key && types.begin[1] == value) || count == 0);
}

// Consumes any value in which structs and containers nest at most `max_depth` deep. It does not recurse.
Verdict skip(View& input, uint8_t type, size_t max_depth);

}  // namespace headrace::thrift
