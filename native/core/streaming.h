// Streaming stores, for output that would leave the cache before it is read. An ordinary store first fetches its cache
// line from memory, and that wait is most of the cost of filling a large buffer.
#pragma once

#include "core/simd.h"

namespace headrace {

constexpr size_t kCacheLine = 64;

// `to` is the start of a cache line.
inline void stream_line(uint8_t* to, const uint8_t* from) {
#if defined(__x86_64__)
  for (size_t at = 0; at < kCacheLine; at += sizeof(Bytes16)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), __m128i(load<Bytes16>(from + at)));
  }
#else
  std::memcpy(to, from, kCacheLine);
#endif
}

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
    for (; at + kInLine <= count; at += kInLine) {
      T line[kInLine];
      for (size_t each = 0; each < kInLine; ++each) line[each] = value(at + each);
      stream_line(to + at * sizeof(T), reinterpret_cast<const uint8_t*>(line));
    }
    finish_streaming();
  }
  for (; at < count; ++at) store<T>(to + at * sizeof(T), value(at));
}

}  // namespace headrace
