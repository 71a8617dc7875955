// Stored numbers into the element type that a column asks for.
#pragma once

#include "core/bytes.h"

namespace headrace {

// Half-precision columns are filled as kFloat32 and narrowed later; their types here only decide which integers fit.
enum class Number : uint8_t {
  kInt64,
  kFloat32,
  kFloat64,
  kFloat16,
  kBfloat16,
  kInt32,
  kInt16,
  kInt8,
  kUint64,
  kUint32,
  kUint16,
  kUint8,
  kBool,
};

size_t size_of(Number type);
inline bool is_float(Number type) { return type >= Number::kFloat32 && type <= Number::kBfloat16; }

// Decodes a packed run that ends with a whole varint. `to` has room for a value per byte, and both are padded
// like a Block. Returns the number of values, or -1 if one is longer than ten bytes.
ptrdiff_t unpack_varints(View run, int64_t* to);

// Returns the first value that `type` cannot hold exactly, or null when all are stored.
const int64_t* store_integers(const int64_t* values, size_t count, Number type, uint8_t* to);

// `type` is a float type.
void store_floats(View packed, Number type, uint8_t* to);

}  // namespace headrace
