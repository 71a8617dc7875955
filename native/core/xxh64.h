// XXH64, as its specification defines it. Users' embedding tables and holdouts rest on these values.
#pragma once

#include "core/bytes.h"

namespace headrace {

namespace xxh {

constexpr uint64_t kPrime1 = 0x9e3779b185ebca87, kPrime2 = 0xc2b2ae3d27d4eb4f, kPrime3 = 0x165667b19e3779f9,
                   kPrime4 = 0x85ebca77c2b2ae63, kPrime5 = 0x27d4eb2f165667c5;

inline uint64_t rotate(uint64_t value, int bits) { return value << bits | value >> (64 - bits); }
inline uint64_t round(uint64_t sum, uint64_t word) { return rotate(sum + word * kPrime2, 31) * kPrime1; }
inline uint64_t add_word(uint64_t hash, uint64_t word) { return rotate(hash ^ round(0, word), 27) * kPrime1 + kPrime4; }

inline uint64_t avalanche(uint64_t hash) {
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

// Consumes all whole stripes of 32 bytes.
inline uint64_t stripes(View& data, uint64_t seed) {
  uint64_t sums[4] = {seed + kPrime1 + kPrime2, seed + kPrime2, seed, seed - kPrime1};
  for (; data.size() >= 32; data.begin += 32) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] = round(sums[lane], load<uint64_t>(data.begin + 8 * lane));
  }
  uint64_t hash = rotate(sums[0], 1) + rotate(sums[1], 7) + rotate(sums[2], 12) + rotate(sums[3], 18);
  for (const uint64_t sum : sums) hash = (hash ^ round(0, sum)) * kPrime1 + kPrime4;
  return hash;
}

}  // namespace xxh

inline uint64_t xxh64(View data, uint64_t seed) {
  using namespace xxh;
  const uint64_t size = data.size();
  uint64_t hash = (size >= 32 ? stripes(data, seed) : seed + kPrime5) + size;
  for (; data.size() >= 8; data.begin += 8) hash = add_word(hash, load<uint64_t>(data.begin));
  if (data.size() >= 4) {
    hash = rotate(hash ^ load<uint32_t>(data.begin) * kPrime1, 23) * kPrime2 + kPrime3;
    data.begin += 4;
  }
  for (; !data.empty(); ++data.begin) hash = rotate(hash ^ *data.begin * kPrime5, 11) * kPrime1;
  return avalanche(hash);
}

// Of the eight little-endian bytes of `word`.
inline uint64_t xxh64(uint64_t word, uint64_t seed) {
  return xxh::avalanche(xxh::add_word(seed + xxh::kPrime5 + 8, word));
}

}  // namespace headrace
