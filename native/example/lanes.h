// What the passes that take several Examples side by side share. Each record is a lane.
#pragma once

#include "example/scalar.h"

namespace headrace {

constexpr size_t kLanes = 16;

inline void prefetch(const uint8_t* base, size_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset), 0, 2);
}

inline void prefetch_output(uint8_t* base, size_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset), 1, 3);
}

// Asks memory for the start of a record.
inline void prefetch(View record) {
  const size_t size = std::min<size_t>(record.size(), 1024);
  for (size_t at = 0; at < size; at += 64) prefetch(record.begin, at);
  prefetch(record.begin, size);
}

// False unless the record is one Features message and nothing else.
inline bool open_features(View record, View& entries) {
  const size_t size = record.size();
  if (size - 2 < 0x80 && load<uint16_t>(record.begin) == ((size - 2) << 8 | kField1)) {
    entries = {record.begin + 2, record.end};
    return true;
  }
  return take_field(record, kField1, entries) && record.empty();
}

using Words4 = uint32_t __attribute__((vector_size(16)));
using Longs4 = uint64_t __attribute__((vector_size(32)));

// Stores four varints, if all are sound and of one to four bytes.
template <class Ops>
bool store_short_varints(Ops ops, Words4 words, Words4 sizes, uint8_t* to, size_t stride) {
  const Words4 unused = (32 - 8 * sizes) & 31;
  Words4 values = (words & (UINT32_MAX >> unused)) ^ (0x808080 >> unused);
  if (HR_UNLIKELY(!ops.all_zero(Bytes16((values & 0x80808080) | ((sizes - 1) & ~3u))))) return false;
  values -= (values & 0x7f007f00) >> 1;
  const Longs4 longs = __builtin_convertvector((values & 0x3fff) | (values >> 16 << 14), Longs4);
  if (HR_LIKELY(stride == 8)) {
    std::memcpy(to, &longs, sizeof longs);
  } else {
    for (size_t lane = 0; lane < 4; ++lane) store<uint64_t>(to + stride * lane, longs[lane]);
  }
  return true;
}

// `entries.next(lane)` is where a lane's entry starts. `entries.take(lane, size)` passes over it, or is false if it
// overruns its record.
template <int kParts, bool kFloat, class Ops, class Entries>
bool read_scalars(Ops ops, const ScalarEntry& known, Entries entries, uint8_t* to, size_t stride) {
  const ScalarEntry entry = known;  // a copy, which the stores below cannot alias
  const uint32_t prefix = entry.prefix;
  Bytes16 difference{};
#pragma GCC unroll 1
  for (size_t group = 0; group < kLanes; group += 4, to += 4 * stride) {
    const uint8_t* numbers[4];
    uint32_t sizes[4];
#pragma GCC unroll 4
    for (size_t lane = 0; lane < 4; ++lane) {
      const uint8_t* const at = entries.next(group + lane);
      sizes[lane] = kFloat ? prefix + 4 : at[1] + 2u;
      if (HR_UNLIKELY(!entries.take(group + lane, sizes[lane]))) return false;
      difference |= entry.difference<kParts>(ops, at);
      numbers[lane] = at + prefix;
      if constexpr (kFloat) std::memcpy(to + lane * stride, numbers[lane], 4);
    }
    if constexpr (!kFloat) {
      const auto word = [&](size_t lane) { return load<uint32_t>(numbers[lane]); };
      const Words4 lengths = Words4{sizes[0], sizes[1], sizes[2], sizes[3]} - prefix;
      if (HR_LIKELY(store_short_varints(ops, Words4{word(0), word(1), word(2), word(3)}, lengths, to, stride)))
        continue;
#pragma GCC unroll 4
      for (size_t lane = 0; lane < 4; ++lane) {
        if (!store_varint(numbers[lane], sizes[lane] - prefix, to + lane * stride)) return false;
      }
    }
  }
  return ops.all_zero(difference);
}

// Stores the scalar of each lane's entry in its row, from `to` on. False unless all are entries like `entry`.
template <class Ops, class Entries>
bool read_scalars(Ops ops, const ScalarEntry& entry, Entries entries, uint8_t* to, size_t stride) {
  for (size_t at = 0; at < (entry.is_float ? 4 : 8) * kLanes; at += 64) prefetch_output(to, kLanes * stride + at);
  const auto in_parts = [&](auto parts) {
    return entry.is_float ? read_scalars<parts(), true>(ops, entry, entries, to, stride)
                          : read_scalars<parts(), false>(ops, entry, entries, to, stride);
  };
  if (entry.prefix <= 16) return in_parts(std::integral_constant<int, 1>{});
  return entry.prefix <= 32 ? in_parts(std::integral_constant<int, 2>{}) : in_parts(std::integral_constant<int, 3>{});
}

}  // namespace headrace
