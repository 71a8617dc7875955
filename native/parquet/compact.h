// Thrift's compact protocol, in which footers and page headers are written.
#pragma once

#include "parquet/unhandled.h"

namespace headrace::parquet::compact {

enum Type { kTrue = 1, kFalse, kByte, kInt16, kInt32, kInt64, kDouble, kBinary, kList, kSet, kMap, kStruct, kUuid };

inline uint8_t next_byte(View& input) { return *next_bytes(input, 1).begin; }

inline int64_t next_integer(View& input) {
  const uint64_t zigzag = next_varint(input);
  return static_cast<int64_t>(zigzag >> 1) ^ -static_cast<int64_t>(zigzag & 1);
}

inline bool is_integer(int type) { return kInt16 <= type && type <= kInt64; }

// Passes over the value of a field.
void skip(View& input, int type, int depth = 0);

// Calls `read(id, type)` for each field of a struct. It returns whether it has consumed the value.
template <class Read>
void each_field(View& input, Read read, int depth = 0) {
  for (uint64_t id = 0; const uint8_t byte = next_byte(input);) {
    id = byte >> 4 ? id + (byte >> 4) : static_cast<uint64_t>(next_integer(input));
    if (!read(id, byte & 15)) skip(input, byte & 15, depth);
  }
}

// Calls `read(type)` to consume each item of a list.
template <class Read>
void each_item(View& input, Read read) {
  const uint8_t byte = next_byte(input);
  for (uint64_t left = byte >> 4 == 15 ? next_varint(input) : byte >> 4; left; --left) read(byte & 15);
}

}  // namespace headrace::parquet::compact
