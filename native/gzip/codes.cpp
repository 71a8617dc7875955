#include "gzip/codes.h"

#include <array>

namespace headrace::gzip {
namespace {

constexpr uint32_t kEndSymbol = 256, kLiteralSymbols = 286;

constexpr auto kReversed = [] {
  std::array<uint8_t, 256> reversed{};
  for (size_t byte = 1; byte < 256; ++byte) reversed[byte] = static_cast<uint8_t>(reversed[byte / 2] / 2 | byte << 7);
  return reversed;
}();

// Codes are stored from their highest bit on.
uint32_t reverse_code(uint64_t bits) { return kReversed[bits & 0xff] << 7 | kReversed[bits >> 8 & 0x7f] >> 1; }

constexpr Step step(uint32_t count, uint32_t kind, uint32_t value = 0) {
  return static_cast<Step>(count | value << kValueShift | kind);
}

uint32_t length_extra_bits(uint32_t symbol) { return symbol < 265 || symbol >= 285 ? 0 : (symbol - 261) / 4; }

Step literal_step(uint32_t symbol, uint32_t length, uint64_t following) {
  if (symbol < kEndSymbol) return step(length, kLiteral, symbol);
  if (symbol == kEndSymbol) return step(length, kEndOfBlock);
  if (symbol >= kLiteralSymbols) return step(length, kNoSymbol);
  const uint32_t extra = length_extra_bits(symbol), index = symbol - 257;
  const uint32_t base = symbol == 285 ? kLongestMatch - kShortestMatch : extra ? (4 + index % 4) << extra : index;
  return step(length + extra, kLength, base + static_cast<uint32_t>(following & ((1u << extra) - 1)));
}

Step distance_step(uint32_t symbol, uint32_t length) {
  if (symbol >= kDistanceSymbols) return step(length, kNoSymbol);
  return step(length + distance_extra_bits(symbol), kDistance, symbol);
}

}  // namespace

void Code::assign(const uint8_t* lengths, size_t count, bool may_be_single) {
  uint16_t counts[kLongest + 1] = {}, next[kLongest + 1] = {};
  for (size_t symbol = 0; symbol < count; ++symbol) ++counts[lengths[symbol]];
  starts_[1] = 0, firsts_[1] = 0;
  for (size_t length = 1; length <= kLongest; ++length) {
    next[length] = starts_[length];
    starts_[length + 1] = static_cast<uint16_t>(starts_[length] + counts[length]);
    firsts_[length + 1] = firsts_[length] + (uint32_t{counts[length]} << (kLongest - length));
  }
  const uint16_t used = next[0] = starts_[kLongest + 1];
  require(firsts_[kLongest + 1] == 1u << kLongest || (may_be_single && used <= 1 && used == counts[1]));
  for (size_t symbol = 0; symbol < count; ++symbol) sorted_[next[lengths[symbol]]++] = static_cast<uint16_t>(symbol);
}

std::pair<uint32_t, uint32_t> Code::find(uint64_t bits) const {
  const uint32_t code = reverse_code(bits);
  uint32_t length = 0;
  for (size_t each = 1; each <= kLongest + 1; ++each) length += code >= firsts_[each];
  if (length > kLongest) return {kMostSymbols, 1};
  return {sorted_[starts_[length] + ((code - firsts_[length]) >> (kLongest - length))], length};
}

template <class Entry>
void Code::fill(Step* table, size_t width, Entry entry) const {
  table[0] = kLongCode;
  for (uint32_t length = 1; length <= width; ++length) {
    std::copy_n(table, size_t{1} << (length - 1), table + (size_t{1} << (length - 1)));
    uint32_t code = firsts_[length];
    for (size_t at = starts_[length]; at < starts_[length + 1]; ++at, code += 1u << (kLongest - length)) {
      const uint32_t index = reverse_code(code);
      table[index] = entry(sorted_[at], length, index);
    }
  }
}

void BlockCodes::assign(const uint8_t* lengths, size_t literals, size_t distances) {
  literals_.assign(lengths, literals, true);
  distances_.assign(lengths + literals, distances, true);
  // A length's extra bits count as a part of its code, so those steps are set once the table has its full size.
  std::array<uint32_t, 3> later[kLiteralSymbols - kEndSymbol];
  size_t count = 0;
  literals_.fill(tables_, kIndexBits, [&](uint32_t symbol, uint32_t length, uint32_t index) -> Step {
    const uint32_t extra = length_extra_bits(symbol);
    if (!extra) return literal_step(symbol, length, 0);
    if (length + extra <= kIndexBits) later[count++] = {symbol, length, index};
    return kLongCode;
  });
  while (count--) {
    const auto [symbol, length, index] = later[count];
    for (size_t at = index; at < kTableSize; at += size_t{1} << length) {
      tables_[at] = literal_step(symbol, length, at >> length);
    }
  }
  distances_.fill(tables_ + kDistanceTable, kIndexBits,
                  [](uint32_t symbol, uint32_t length, uint32_t) { return distance_step(symbol, length); });
}

void BlockCodes::use_fixed() {
  if (std::exchange(fixed_, true)) return;
  uint8_t lengths[Code::kMostSymbols + 32];
  std::fill_n(lengths, Code::kMostSymbols, 8);
  std::fill(lengths + 144, lengths + 256, 9);
  std::fill(lengths + 256, lengths + 280, 7);
  std::fill_n(lengths + Code::kMostSymbols, 32, 5);
  assign(lengths, Code::kMostSymbols, 32);
}

void BlockCodes::read(Bits& bits) {
  static constexpr uint8_t kOrder[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  static constexpr size_t kWidth = 7;
  fixed_ = false;
  const size_t literals = 257 + bits.take(5), distances = 1 + bits.take(5), given = 4 + bits.take(4);
  require(literals <= kLiteralSymbols && distances <= kDistanceSymbols);

  uint8_t lengths[kLiteralSymbols + kDistanceSymbols] = {};
  for (size_t at = 0; at < given; ++at) lengths[kOrder[at]] = static_cast<uint8_t>(bits.take(3));
  Code of_lengths;
  of_lengths.assign(lengths, sizeof kOrder, false);
  Step table[1 << kWidth];
  of_lengths.fill(table, kWidth,
                  [](uint32_t symbol, uint32_t length, uint32_t) { return step(length, kLiteral, symbol); });

  for (size_t at = 0; at < literals + distances;) {
    const uint32_t entry = table[bits.peek() % (1 << kWidth)], symbol = entry >> kValueShift;
    bits.skip(entry & kCountMask);
    if (symbol < 16) {
      lengths[at++] = static_cast<uint8_t>(symbol);
      continue;
    }
    const size_t repeats = symbol == 16 ? 3 + bits.take(2) : symbol == 17 ? 3 + bits.take(3) : 11 + bits.take(7);
    require(at + repeats <= literals + distances && (at || symbol != 16));
    std::memset(lengths + at, symbol == 16 ? lengths[at - 1] : 0, repeats);
    at += repeats;
  }
  require(lengths[kEndSymbol]);
  assign(lengths, literals, distances);
}

Step BlockCodes::long_step(uint64_t bits, bool is_distance) const {
  const auto [symbol, length] = (is_distance ? distances_ : literals_).find(bits);
  return is_distance ? distance_step(symbol, length) : literal_step(symbol, length, bits >> length);
}

}  // namespace headrace::gzip
