#include "core/numbers.h"

#include <limits>

#include "core/simd.h"

namespace headrace {
namespace {

template <class T>
const int64_t* narrow(const int64_t* values, size_t count, uint8_t* to) {
  constexpr int64_t low = static_cast<int64_t>(std::numeric_limits<T>::min());
  constexpr int64_t high = sizeof(T) == 8 ? INT64_MAX : static_cast<int64_t>(std::numeric_limits<T>::max());
  for (size_t i = 0; i < count; ++i) {
    if (HR_UNLIKELY(values[i] < low || values[i] > high)) return values + i;
    store(to + i * sizeof(T), static_cast<T>(values[i]));
  }
  return nullptr;
}

template <class T>
const int64_t* to_float(const int64_t* values, size_t count, int precision, uint64_t largest, uint8_t* to) {
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = static_cast<uint64_t>(values[i]), magnitude = values[i] < 0 ? 0 - bits : bits;
    if (HR_UNLIKELY(magnitude >> precision)) {
      if (magnitude > largest || magnitude >> __builtin_ctzll(magnitude) >> precision) return values + i;
    }
    store(to + i * sizeof(T), static_cast<T>(values[i]));
  }
  return nullptr;
}

}  // namespace

size_t size_of(Number type) {
  constexpr uint8_t kSizes[] = {8, 4, 8, 4, 4, 4, 2, 1, 8, 4, 2, 1, 1};
  return kSizes[static_cast<int>(type)];
}

ptrdiff_t unpack_varints(View run, int64_t* to) {
  return with_ops([run, to](auto ops) -> ptrdiff_t {
    int64_t* out = to;
    const uint8_t* start = run.begin;
    // Each value is stored with the bytes after it, then cut and packed by a loop that compiles to vector steps.
    int64_t* packed = to;
    const auto pack = [&] {
      for (; packed < out; ++packed) {
        const uint64_t word = static_cast<uint64_t>(*packed), lasts = ~word & 0x8080808080808080;
        *packed = static_cast<int64_t>(pack_varint(word & (lasts ^ (lasts - 1))));
      }
    };
    // Finding the ends of 64 bytes' worth at once frees each value from waiting on the one before.
    for (const uint8_t* block = run.begin; block < run.end; block += 64) {
      uint64_t ends = ~ops.top_bits(block);
      if (run.end - block < 64) ends &= (uint64_t{1} << (run.end - block)) - 1;
      for (; ends; ends &= ends - 1) {
        const uint8_t* const next = block + __builtin_ctzll(ends) + 1;
        const size_t size = static_cast<size_t>(next - start);
        uint64_t value = load<uint64_t>(start);
        if (HR_UNLIKELY(size > 8)) {
          if (size > 10) return -1;
          pack();
          ++packed;
          value = pack_varint(value) | uint64_t{start[8] & 0x7fu} << 56 | uint64_t{size == 10 ? start[9] : 0u} << 63;
        }
        *out++ = static_cast<int64_t>(value);
        start = next;
      }
    }
    pack();
    return out - to;
  });
}

const int64_t* store_integers(const int64_t* values, size_t count, Number type, uint8_t* to) {
  switch (type) {
    case Number::kInt64: return narrow<int64_t>(values, count, to);
    case Number::kInt32: return narrow<int32_t>(values, count, to);
    case Number::kInt16: return narrow<int16_t>(values, count, to);
    case Number::kInt8: return narrow<int8_t>(values, count, to);
    case Number::kUint64: return narrow<uint64_t>(values, count, to);
    case Number::kUint32: return narrow<uint32_t>(values, count, to);
    case Number::kUint16: return narrow<uint16_t>(values, count, to);
    case Number::kUint8: return narrow<uint8_t>(values, count, to);
    case Number::kBool: return narrow<bool>(values, count, to);
    case Number::kFloat64: return to_float<double>(values, count, 53, UINT64_MAX, to);
    case Number::kFloat32: return to_float<float>(values, count, 24, UINT64_MAX, to);
    case Number::kFloat16: return to_float<float>(values, count, 11, 65504, to);
    case Number::kBfloat16: return to_float<float>(values, count, 8, UINT64_MAX, to);
  }
  return values;
}

void store_floats(View packed, Number type, uint8_t* to) {
  if (type != Number::kFloat64) {
    std::memcpy(to, packed.begin, packed.size());
    return;
  }
  for (const uint8_t* from = packed.begin; from < packed.end; from += 4, to += 8) store<double>(to, load<float>(from));
}

}  // namespace headrace
