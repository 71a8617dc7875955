// The Huffman codes of one DEFLATE block (RFC 1951), as a state machine that takes a step for each symbol.
#pragma once

#include "gzip/bits.h"

namespace headrace::gzip {

// One step. From the lowest bit up: how many bits it takes, extra ones included (6); its value (8); and its kind (2).
// The kind of a length is also the offset of the table of distances, so all steps take the same instructions.
using Step = uint16_t;
constexpr Step kCountMask = 0x3f, kValueShift = 6;
constexpr Step kLiteral = 0;
constexpr Step kDistance = 0x4000;  // its value is the symbol; the extra bits are left in the input
constexpr Step kLength = 0x8000;    // its value is the length less kShortestMatch
// As signed numbers, these two are the highest steps.
constexpr Step kEndOfBlock = kDistance | 254 << kValueShift, kNoSymbol = kDistance | 255 << kValueShift;
constexpr Step kLongCode = kCountMask;  // stands in a table for a code that the index is too short for

constexpr size_t kShortestMatch = 3, kLongestMatch = 258, kDistanceSymbols = 30;
constexpr size_t kLongestStep = 28;  // bits
constexpr size_t kIndexBits = 12, kTableSize = size_t{1} << kIndexBits, kDistanceTable = kLength / sizeof(Step);

constexpr uint32_t distance_extra_bits(uint32_t symbol) { return symbol < 2 ? 0 : symbol / 2 - 1; }
constexpr uint32_t distance_base(uint32_t symbol) {
  return 1 + (symbol < 2 ? symbol : (2 + symbol % 2) << distance_extra_bits(symbol));
}

// A prefix code, given by the length of each symbol's code.
class Code {
 public:
  static constexpr size_t kMostSymbols = 288, kLongest = 15;

  // Refuses lengths that leave codes unused, unless there is at most one code and `may_be_single`.
  void assign(const uint8_t* lengths, size_t count, bool may_be_single);

  // The symbol whose code starts `bits`, and the length of that code. It is kMostSymbols if there is none.
  std::pair<uint32_t, uint32_t> find(uint64_t bits) const;

  // Fills a table that the next `width` bits index: with `entry(symbol, length, index)`, or kLongCode.
  template <class Entry>
  void fill(Step* table, size_t width, Entry entry) const;

 private:
  uint16_t sorted_[kMostSymbols];  // symbols, in the order of their codes
  uint16_t starts_[kLongest + 2];  // by length: the first of those
  uint32_t firsts_[kLongest + 2];  // by length: its first code, aligned to the left of kLongest bits
};

class BlockCodes {
 public:
  void use_fixed();
  // Reads the codes from a block's header.
  void read(Bits& bits);

  // The table of literals and lengths. That of distances lies kLength bytes on.
  const Step* tables() const { return tables_; }
  // The step for the code that starts `bits`, however long it is.
  Step step_at(uint64_t bits, bool is_distance) const {
    const Step step = tables_[is_distance * kDistanceTable + bits % kTableSize];
    return step == kLongCode ? long_step(bits, is_distance) : step;
  }

 private:
  void assign(const uint8_t* lengths, size_t literals, size_t distances);
  Step long_step(uint64_t bits, bool is_distance) const;

  Code literals_, distances_;
  bool fixed_ = false;
  Step tables_[kDistanceTable + kTableSize];
};

}  // namespace headrace::gzip
