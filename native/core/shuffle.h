// The source of every order. Stored loader states rest on these exact sequences, so they must never change.
#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace {

// SplitMix64's output function.
inline uint64_t scramble(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// A new key from `key` and `value`.
inline uint64_t derive(uint64_t key, uint64_t value) { return scramble(scramble(key) ^ value); }

// Fisher-Yates, in place.
void shuffle(int64_t* values, size_t count, uint64_t key);

// Replaces each index by that entry of a permutation of [0, count), without building it: a Feistel network with cycle
// walking.
void permute_indices(uint64_t* indices, size_t size, uint64_t count, uint64_t key);

inline uint64_t permute_index(uint64_t index, uint64_t count, uint64_t key) {
  permute_indices(&index, 1, count, key);
  return index;
}

}  // namespace headrace
