#include "core/shuffle.h"

#include <algorithm>
#include <utility>

namespace headrace {

void shuffle(int64_t* values, size_t count, uint64_t key) {
  key = scramble(key);
  for (size_t left = count; left > 1; --left) {
    const uint64_t draw = scramble(key + left * 0x9e3779b97f4a7c15);
    std::swap(values[left - 1], values[static_cast<size_t>((static_cast<__uint128_t>(draw) * left) >> 64)]);
  }
}

void permute_indices(uint64_t* indices, size_t size, uint64_t count, uint64_t key) {
  // Halves of at least four bits: narrower networks reach only some permutations.
  int half = 4;
  while (half < 32 && (count - 1) >> (2 * half)) ++half;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  key = scramble(key);
  // Each index's rounds wait for each other, so many indices take each round together.
  constexpr size_t kTogether = 256;
  for (size_t start = 0; start < size; start += kTogether) {
    uint64_t *walking[kTogether], values[kTogether];
    size_t left = std::min(kTogether, size - start);
    for (size_t at = 0; at < left; ++at) values[at] = *(walking[at] = indices + start + at);
    while (left) {
      for (uint64_t round = 0; round < 6; ++round) {
        for (size_t at = 0; at < left; ++at) {
          const uint64_t low = values[at] & mask;
          values[at] = low << half | ((values[at] >> half) ^ (scramble(key ^ (round << 32 | low)) & mask));
        }
      }
      size_t outside = 0;
      for (size_t at = 0; at < left; ++at) {
        *(walking[outside] = walking[at]) = values[outside] = values[at];
        outside += values[at] >= count;
      }
      left = outside;
    }
  }
}

}  // namespace headrace
