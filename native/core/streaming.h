// Streaming stores, for output that would leave the cache before it is read. An ordinary store first fetches its cache
// line from memory, and that wait is most of the cost of filling a large buffer.
#pragma once

#include "core/simd.h"

namespace headrace {

constexpr size_t kCacheLine = 64;

// `to` is the start of a cache line.
template <class Ops>
void stream_line(Ops, uint8_t* to, const uint8_t* from) {
  std::memcpy(to, from, kCacheLine);
}

#if defined(__x86_64__)
// Both halves are loaded first, so that the line does not wait half written.
HR_VECTOR_TARGET inline void stream_line(VectorOps, uint8_t* to, const uint8_t* from) {
  const auto* const halves = reinterpret_cast<const __m256i*>(from);
  const __m256i first = _mm256_loadu_si256(halves), second = _mm256_loadu_si256(halves + 1);
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), first);
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + 1, second);
}
#endif

// Only after this may another thread read what was streamed.
inline void finish_streaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// Stores `value(index)` for each index below `count`, and finishes. A short run is left in the cache.
template <class T, class Value>
void stream_values(uint8_t* to, size_t count, Value value) {
  constexpr size_t kInLine = kCacheLine / sizeof(T), kShortest = 2048;
  size_t at = 0;
  if (count >= kShortest) {
    for (; at < count && reinterpret_cast<uintptr_t>(to + at * sizeof(T)) % kCacheLine; ++at) {
      store<T>(to + at * sizeof(T), value(at));
    }
    at = with_ops([=](auto ops) mutable {
      for (; at + kInLine <= count; at += kInLine) {
        T line[kInLine];
        for (size_t each = 0; each < kInLine; ++each) line[each] = value(at + each);
        stream_line(ops, to + at * sizeof(T), reinterpret_cast<const uint8_t*>(line));
      }
      return at;
    });
    finish_streaming();
  }
  for (; at < count; ++at) store<T>(to + at * sizeof(T), value(at));
}

}  // namespace headrace
