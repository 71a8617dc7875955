#include "image/huffman.h"

#include <algorithm>
#include <utility>

#include "core/simd.h"

namespace headrace {
namespace {

constexpr size_t kLast = 63;           // coefficient of a block
constexpr uint8_t kToEnd = 128;        // the step of the code that ends a block
constexpr size_t kLongestBlock = 256;  // in bytes: 64 codes of 16 bits, each with a value of 15

// Takes a block from zigzag order to rows. Either side is eight vectors of eight coefficients.
struct Zigzag {
  uint8_t picks[8][8][16] = {};  // for each row, from each vector
  bool feeds[8][8] = {};
  uint8_t places[64] = {};

  constexpr Zigzag() {
    for (int at = 0; at < 8 * 8 * 16; ++at) picks[at / 128][at / 16 % 8][at % 16] = kPickZero;
    int index = 0;
    for (int diagonal = 0; diagonal < 15; ++diagonal) {
      for (int along = 0; along <= diagonal; ++along) {
        const int row = diagonal % 2 ? along : diagonal - along, column = diagonal - row;
        if (row > 7 || column > 7) continue;
        for (int byte = 0; byte < 2; ++byte) {
          picks[row][index / 8][2 * column + byte] = static_cast<uint8_t>(index % 8 * 2 + byte);
        }
        feeds[row][index / 8] = true;
        places[index++] = static_cast<uint8_t>(8 * row + column);
      }
    }
  }
};
alignas(16) constexpr Zigzag kZigzag;

// Leaves `from` zeroed.
template <class Ops>
void move_to_rows(Ops, int16_t* from, int16_t* block) {
  Bytes16 parts[8];
#pragma GCC unroll 8
  for (int part = 0; part < 8; ++part) {
    parts[part] = load<Bytes16>(reinterpret_cast<uint8_t*>(from + 8 * part));
    store(reinterpret_cast<uint8_t*>(from + 8 * part), Bytes16{});
  }
#pragma GCC unroll 8
  for (int row = 0; row < 8; ++row) {
    Bytes16 values{};
#pragma GCC unroll 8
    for (int part = 0; part < 8; ++part) {
      if (kZigzag.feeds[row][part]) values |= Ops::pick(parts[part], load<Bytes16>(kZigzag.picks[row][part]));
    }
    store(reinterpret_cast<uint8_t*>(block + 8 * row), values);
  }
}

void move_to_rows(PortableOps, int16_t* from, int16_t* block) {
  for (const uint8_t place : kZigzag.places) block[place] = std::exchange(*from++, 0);
}

uint8_t size_of(HuffmanTable::Code code) { return code.symbol & 15; }
uint8_t step_of(HuffmanTable::Code code) {
  return size_of(code) || code.symbol == 0xf0 ? static_cast<uint8_t>((code.symbol >> 4) + 1) : kToEnd;
}

// The coefficient in the last bits of `bits` that `mask` covers. Those that start with a 0 are negative.
int32_t signed_value(uint64_t bits, uint32_t mask) {
  const auto value = static_cast<uint32_t>(bits) & mask;
  return static_cast<int32_t>(2 * value > mask ? value : value - mask);
}

// The coefficient that follows `code` at the top of `bits`.
int32_t value_after(HuffmanTable::Code code, uint64_t bits) {
  return signed_value(bits >> (64 - code.length - size_of(code)), (1u << size_of(code)) - 1);
}

class BitReader {
 public:
  BitReader(const uint8_t* bytes, size_t position) : next_(bytes + position / 8) {
    fill();
    drop(position % 8);
  }

  uint64_t bits() const { return bits_; }
  size_t position(const uint8_t* bytes) const { return 8 * static_cast<size_t>(next_ - bytes) - count_; }

  // To 56 bits or more. One step drops at most 31, so the next look-up need not wait for the next filling.
  void fill() {
    bits_ |= __builtin_bswap64(load<uint64_t>(next_)) >> count_;
    next_ += (count_ ^ 63) >> 3;
    count_ |= 56;
  }
  void drop(size_t count) {
    bits_ <<= count;
    count_ -= count;
  }

 private:
  const uint8_t* next_;
  uint64_t bits_ = 0;
  size_t count_ = 0;
};

bool read_dc(BitReader& reader, const HuffmanTable& table, uint32_t& prediction) {
  const HuffmanTable::Code code = table.code_at(reader.bits());
  if (!code.length || code.symbol > 15) return false;
  reader.fill();
  prediction += static_cast<uint32_t>(value_after(code, reader.bits()));
  reader.drop(code.length + code.symbol);
  return true;
}

// In zigzag order: with no place to look up, no load waits for a store's address. Where a step has no coefficient to
// give, it stores 0 at a place that is still 0, up to three blocks on.
template <bool kStore>
bool read_ac(BitReader& reader, const HuffmanTable& table, int16_t* block) {
  size_t at = 0;
  do {
    const HuffmanTable::Pair& pair = table.pair_at(reader.bits());
    const size_t bits = table.pair_length_at(reader.bits()), first_at = at + pair.first_step;
    reader.fill();
    if (HR_LIKELY(first_at < kLast)) {
      at += pair.last_step;
      if (kStore) {
        const int32_t last = signed_value(reader.bits() >> (-bits & 63), pair.last_mask);
        block[first_at] = pair.first;
        block[at] = static_cast<int16_t>(last);
      }
      reader.drop(bits);
    } else {  // a long code, or one that may be the block's last
      const HuffmanTable::Code code = table.code_at(reader.bits());
      if (!code.length) return false;
      at += step_of(code);
      if (kStore) block[at] = static_cast<int16_t>(value_after(code, reader.bits()));
      reader.drop(code.length + size_of(code));
    }
  } while (at < kLast);
  return at - (kLast + 1) >= kToEnd - (kLast + 1);  // not just past the end
}

// Notes where each table of a DHT segment is defined.
bool find_definitions(View segment, View* definitions) {
  for (const uint8_t* at = segment.begin; at != segment.end;) {
    if (segment.end - at < 17 || at[0] & ~0x13) return false;
    ptrdiff_t size = 17;
    for (int length = 1; length <= 16; ++length) size += at[length];
    if (size > segment.end - at) return false;
    definitions[(at[0] >> 2) + (at[0] & 3)] = {at + 1, at + size};
    at += size;
  }
  return true;
}

}  // namespace

bool HuffmanTable::define(View definition) {
  if (definition.empty()) return false;
  if (definition.text() == definition_) return true;
  definition_.clear();
  std::fill(std::begin(short_codes_), std::end(short_codes_), Code{});
  int32_t code = 0, place = 16;
  for (uint8_t length = 1; length <= 16; ++length, code *= 2) {
    const int32_t end = code + definition.begin[length - 1];
    if (end > 1 << length) return false;
    symbols_[length] = place - code;
    ends_[length] = static_cast<uint32_t>(end) << (16 - length);
    for (; code < end; ++code, ++place) {
      const int spare = kLookupBits - length;
      if (spare >= 0) std::fill_n(short_codes_ + (code << spare), 1 << spare, Code{length, definition.begin[place]});
    }
  }
  for (size_t index = 0; index < std::size(pairs_); ++index) define_pair(index);
  definition_ = definition.text();
  return true;
}

void HuffmanTable::define_pair(size_t index) {
  const auto end_with = [&](Code last, int length_before, uint8_t step_before, int32_t first) {
    pair_lengths_[index] = static_cast<uint8_t>(length_before + last.length + size_of(last));
    pairs_[index] = {std::max<uint8_t>(step_before, 1), static_cast<uint8_t>(step_before + step_of(last)),
                     static_cast<int16_t>(first), static_cast<uint16_t>((1 << size_of(last)) - 1)};
  };
  const Code first = short_codes_[index];
  if (!first.length) return end_with({}, 0, kToEnd, 0);  // a first step that leads to the slow path
  const uint64_t bits = uint64_t{index} << (64 - kLookupBits);
  const int used = first.length + size_of(first);
  const Code second = short_codes_[bits << used >> (64 - kLookupBits)];
  if (step_of(first) == kToEnd || !second.length || used + second.length > kLookupBits) return end_with(first, 0, 0, 0);
  end_with(second, used, step_of(first), value_after(first, bits));
}

inline HuffmanTable::Code HuffmanTable::code_at(uint64_t bits) const {
  const Code code = short_codes_[bits >> (64 - kLookupBits)];
  if (HR_LIKELY(code.length)) return code;
  uint8_t length = kLookupBits + 1;
  for (int shorter = kLookupBits + 1; shorter <= 16; ++shorter) length += bits >> 48 >= ends_[shorter];
  if (length > 16) return {};
  const int32_t place = symbols_[length] + static_cast<int32_t>(bits >> (64 - length));
  return {length, static_cast<uint8_t>(definition_[static_cast<size_t>(place)])};
}

bool HuffmanScan::open(View jpeg, int64_t left, int64_t right) {
  left_ = left;
  right_ = right;
  column_ = 0;
  View frame{}, definitions[kTables] = {};
  restart_every_ = 0;
  for (const uint8_t* at = jpeg.begin + 2; jpeg.end - at >= 4;) {
    const uint8_t marker = at[1];
    const int64_t size = big16(at + 2);
    if (at[0] != 0xff || size < 2 || size > jpeg.end - at - 2) return false;
    const View segment{at + 4, at + 2 + size};
    at = segment.end;
    if (marker == 0xc0 || marker == 0xc1) {
      frame = segment;
    } else if (marker == 0xc4) {
      if (!find_definitions(segment, definitions)) return false;
    } else if (marker == 0xdd && segment.size() == 2) {
      restart_every_ = static_cast<size_t>(big16(segment.begin));
    } else if (marker == 0xda) {
      if (!plan_units(frame, segment, definitions)) return false;
      unstuff({at, jpeg.end});
      position_ = interval_ = 0;
      std::fill(std::begin(coefficients_), std::end(coefficients_), 0);
      until_restart_ = restart_every_;
      std::fill_n(predictions_, kMostComponents, 0);
      return true;
    } else if (marker != 0xdb && marker != 0xfe && marker >> 4 != 0xe) {  // quantisation, comments, applications
      return false;
    }
  }
  return false;
}

bool HuffmanScan::plan_units(View frame, View scan, const View* definitions) {
  const size_t components = frame.size() > 6 && frame.begin[0] == 8 ? frame.begin[5] : 0;
  if (!components || components > kMostComponents || frame.size() != 6 + 3 * components) return false;
  if (scan.size() != 4 + 2 * components || scan.begin[0] != components) return false;
  units_.clear();
  width_ = big16(frame.begin + 3);
  mcu_width_ = 8;
  for (size_t component = 0; component < components; ++component) {
    const uint8_t *const framed = frame.begin + 6 + 3 * component, *const scanned = scan.begin + 1 + 2 * component;
    if (framed[0] != scanned[0] || scanned[1] & ~0x33) return false;
    const size_t dc = scanned[1] >> 4, ac = 4 + (scanned[1] & 3);
    if (!tables_[dc].define(definitions[dc]) || !tables_[ac].define(definitions[ac])) return false;
    const size_t blocks = components == 1 ? 1 : (framed[1] >> 4) * (framed[1] & 15u);
    if (components > 1) mcu_width_ = std::max<int64_t>(mcu_width_, 8 * (framed[1] >> 4));
    units_.insert(units_.end(), blocks, {&tables_[dc], &tables_[ac], component});
  }
  return units_.size() <= kMostBlocks;
}

// Up to the first marker that is not the next restart. Damage is noticed after each MCU, so one may overrun.
void HuffmanScan::unstuff(View data) {
  bytes_.resize(std::max(bytes_.size(), data.size() + (kMostBlocks + 1) * kLongestBlock));
  ends_.clear();
  size_t size = 0;
  for (const uint8_t* at = data.begin; data.end - at > 1;) {
    const auto* const mark = static_cast<const uint8_t*>(std::memchr(at, 0xff, static_cast<size_t>(data.end - at - 1)));
    if (!mark) break;
    std::memcpy(bytes_.data() + size, at, static_cast<size_t>(mark - at) + 1);
    size += static_cast<size_t>(mark - at) + !mark[1];
    at = mark + 2;
    if (!mark[1]) continue;
    if (mark[1] != 0xd0 + ends_.size() % 8) break;
    ends_.push_back(size);
  }
  ends_.push_back(size);
}

bool HuffmanScan::restart() {
  if ((position_ + 7) / 8 != ends_[interval_] || interval_ + 1 == ends_.size()) return false;
  position_ = 8 * ends_[interval_++];
  until_restart_ = restart_every_;
  std::fill_n(predictions_, kMostComponents, 0);
  return true;
}

template <bool kStore>
bool HuffmanScan::read_mcu() {
  BitReader reader(bytes_.data(), position_);
  int16_t* block = coefficients_;
  for (const Unit& unit : units_) {
    uint32_t& prediction = predictions_[unit.component];
    if (!read_dc(reader, *unit.dc, prediction)) return false;
    if (kStore) *block = static_cast<int16_t>(prediction);
    if (!read_ac<kStore>(reader, *unit.ac, block)) return false;
    block += 64;
  }
  position_ = reader.position(bytes_.data());
  return position_ <= 8 * ends_[interval_];
}

bool HuffmanScan::next(int16_t* const* blocks) {
  if (restart_every_ && !until_restart_ && !restart()) return false;
  --until_restart_;
  const int64_t end = column_ + mcu_width_;
  const bool wanted = blocks && column_ < right_ && end > left_;
  column_ = end < width_ ? end : 0;
  if (!wanted) return with_ops([this](auto) { return read_mcu<false>(); });  // for BMI's shifts
  return with_ops([this, blocks](auto ops) {
    if (!read_mcu<true>()) return false;
    for (size_t unit = 0; unit < units_.size(); ++unit) move_to_rows(ops, coefficients_ + 64 * unit, blocks[unit]);
    return true;
  });
}

}  // namespace headrace
