// The kernel reads the common kinds of Parquet page. It does not tell an unusual page from a damaged one: it gives up
// on both, and the caller reads the row group with pyarrow, which then returns the rows or names the damage.
#pragma once

#include <stdexcept>

#include "core/bytes.h"

namespace headrace::parquet {

struct Unhandled : std::runtime_error {
  Unhandled() : std::runtime_error("its bytes are not laid out as expected") {}
};

inline void require(bool condition) {
  if (HR_UNLIKELY(!condition)) throw Unhandled();
}

inline uint64_t next_varint(View& input) {
  uint64_t value;
  require(take_varint(input, value));
  return value;
}

inline View next_bytes(View& input, size_t size) {
  require(size <= input.size());
  input.begin += size;
  return {input.begin - size, input.begin};
}

// Bytes that follow their own length, which takes four.
inline View next_sized(View& input) { return next_bytes(input, load<uint32_t>(next_bytes(input, 4).begin)); }

}  // namespace headrace::parquet
