#include "core/shuffle.h"

#include <utility>

namespace headrace {

void shuffle(int64_t* values, size_t count, uint64_t key) {
  key = scramble(key);
  for (size_t left = count; left > 1; --left) {
    const uint64_t draw = scramble(key + left * 0x9e3779b97f4a7c15);
    std::swap(values[left - 1], values[static_cast<size_t>((static_cast<__uint128_t>(draw) * left) >> 64)]);
  }
}

uint64_t permute_index(uint64_t index, uint64_t count, uint64_t key) {
  // Halves of at least four bits: narrower networks reach only some permutations.
  int half = 4;
  while (half < 32 && (count - 1) >> (2 * half)) ++half;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  key = scramble(key);
  do {
    uint64_t left = index >> half, right = index & mask;
    for (uint64_t round = 0; round < 6; ++round) {
      left = std::exchange(right, left ^ (scramble(key ^ (round << 32 | right)) & mask));
    }
    index = left << half | right;
  } while (index >= count);
  return index;
}

}  // namespace headrace
