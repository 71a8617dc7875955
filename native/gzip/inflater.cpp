#include "gzip/inflater.h"

#include <array>

#include "core/simd.h"

namespace headrace::gzip {
namespace {

constexpr size_t kHistory = size_t{32} << 10, kFull = kHistory + (size_t{64} << 10);
constexpr size_t kGroup = 64, kMostOfGroup = kGroup / 2 * kLongestMatch;  // symbols, and the bytes that they make
constexpr size_t kCopy = sizeof(Bytes32);

struct Distance {
  uint16_t base, extra_bits;
};

constexpr auto kDistances = [] {
  std::array<Distance, kDistanceSymbols> distances{};
  for (uint32_t symbol = 0; symbol < distances.size(); ++symbol) {
    distances[symbol] = {static_cast<uint16_t>(distance_base(symbol)),
                         static_cast<uint16_t>(distance_extra_bits(symbol))};
  }
  return distances;
}();

// The extra bits are the last of the `count` that the symbol takes.
inline size_t distance_of(uint8_t symbol, uint8_t count, uint32_t bits) {
  const auto [base, extra_bits] = kDistances[symbol];
  return base + (bits >> (count - extra_bits) & ((1u << extra_bits) - 1));
}

inline void copy_whole(uint8_t* to, const uint8_t* from) {
  const Bytes32 bytes = *reinterpret_cast<const Bytes32*>(from);
  *reinterpret_cast<Bytes32*>(to) = bytes;
}

// It may write up to kCopy bytes too many.
inline void copy_match(uint8_t* to, size_t distance, size_t length) {
  const uint8_t* from = to - distance;
  copy_whole(to, from);
  if (HR_LIKELY(length <= std::min(distance, kCopy))) return;
  // What a near match repeats is doubled until whole copies fit.
  const uint8_t* const end = to + length;
  for (; distance < kCopy; distance *= 2) {
    if ((to += distance) >= end) return;
    copy_whole(to, from);
  }
  while ((to += kCopy) < end) copy_whole(to, from += kCopy);
}

}  // namespace

Inflater::Inflater(ByteSource& source, Crc32 crc32)
    : bits_(source), crc32_(crc32), window_(kFull + kMostOfGroup + kGroup) {
  member_ = given_ = summed_ = end_ = window_.data();
}

size_t Inflater::read(uint8_t* to, size_t size) {
  size_t done = 0;
  while (done < size && (given_ < end_ || next_ != Next::kNothing)) {
    if (given_ == end_) refill(size - done);
    const size_t count = std::min(size - done, static_cast<size_t>(end_ - given_));
    std::memcpy(to + done, given_, count);
    given_ += count, done += count;
  }
  return done;
}

void Inflater::refill(size_t wanted) {
  const uint8_t* const full = window_.data() + kFull;
  if (end_ >= full) {
    const size_t kept = std::min(static_cast<size_t>(end_ - member_), kHistory);
    std::memmove(member_ = window_.data(), end_ - kept, kept);
    given_ = summed_ = end_ = member_ + kept;
  }
  while (end_ < full && static_cast<size_t>(end_ - given_) < wanted && next_ != Next::kNothing) {
    if (symbols_.count || (symbols_ = lanes_.take()).count) {
      with_ops([this](auto ops) { expand(ops); });
      continue;
    }
    bits_.top_up();
    switch (next_) {
      case Next::kMember: start_member(); break;
      case Next::kBlock: start_block(); break;
      case Next::kStored: copy_stored(); break;
      case Next::kSymbols: read_symbols(); break;
      case Next::kTrailer: end_member(); break;
      default: skip_zero();
    }
  }
  add_to_sums();
}

void Inflater::start_member() {
  constexpr uint32_t kDeflateMember = 0x088b1f, kHeaderSum = 2, kExtra = 4, kName = 8, kComment = 16;
  require(bits_.take(24) == kDeflateMember);
  const uint32_t flags = bits_.take(8);
  bits_.skip(8 * 6);  // a time, and who wrote it
  if (flags & kExtra) bits_.skip(8 * bits_.take(16));
  for (const uint32_t text : {kName, kComment}) {
    while (flags & text && bits_.take(8)) continue;
  }
  if (flags & kHeaderSum) bits_.skip(16);
  member_ = end_;
  crc_ = member_size_ = 0;
  next_ = Next::kBlock;
}

void Inflater::start_block() {
  constexpr uint32_t kStored = 0, kFixedCodes = 1, kOwnCodes = 2;
  last_block_ = bits_.take(1);
  const uint32_t type = bits_.take(2);
  require(type <= kOwnCodes);
  if (type == kStored) {
    bits_.skip_to_byte();
    stored_left_ = bits_.take(16);
    require(bits_.take(16) == (stored_left_ ^ 0xffff));
    next_ = Next::kStored;
    return;
  }
  type == kFixedCodes ? codes_.use_fixed() : codes_.read(bits_);
  block_start_ = bits_.offset();
  next_ = Next::kSymbols;
}

void Inflater::copy_stored() {
  const size_t count = std::min({stored_left_, Bits::kReach, static_cast<size_t>(window_.data() + kFull - end_)});
  std::memcpy(end_, bits_.data() + bits_.position / 8, count);
  bits_.skip(8 * count);
  end_ += count;
  if (!(stored_left_ -= count)) end_block();
}

// Work past a block's end is lost, and nothing says where that is. But each block tends to be like the last.
void Inflater::read_symbols() {
  const int64_t left = block_start_ + usual_block_ + usual_block_ / 32 - bits_.offset();
  if (lanes_.read(bits_, codes_, static_cast<size_t>(std::abs(left)))) return;
  usual_block_ = bits_.offset() - block_start_;
  end_block();
}

// Writes what the symbols stand for, until the window is full.
template <class Ops>
void Inflater::expand(Ops ops) {
  const uint8_t *const marks = symbols_.marks, *const values = symbols_.values;
  const uint32_t* const bits = symbols_.bits;
  const uint8_t *const member = member_, *const full = window_.data() + kFull;
  const size_t count = symbols_.count;
  uint8_t* to = end_;
  size_t at = 0;
  const auto copy_literals = [&](size_t stop) {
    store(to, load<Bytes16>(values + at));
    if (HR_UNLIKELY(stop - at > sizeof(Bytes16))) {
      for (size_t done = 0; done < kGroup; done += kCopy) copy_whole(to + done, values + at + done);
    }
    to += stop - at;
  };
  while (at < count && to < full) {
    const size_t first = at, last = std::min(first + kGroup, count);
    for (uint64_t lengths = ops.top_bits(marks + first); lengths; lengths &= lengths - 1) {
      const size_t match = first + static_cast<size_t>(__builtin_ctzll(lengths));
      copy_literals(match);
      const size_t distance = distance_of(values[match + 1], marks[match + 1], bits[match + 1]);
      const size_t length = values[match] + kShortestMatch;
      require(distance <= static_cast<size_t>(to - member));
      copy_match(to, distance, length);
      to += length;
      at = match + 2;
    }
    const size_t stop = std::max(at, last);
    copy_literals(stop);
    at = stop;
  }
  end_ = to;
  symbols_ = {count - at, values + at, marks + at, bits + at};
}

void Inflater::add_to_sums() {
  const auto size = static_cast<uint32_t>(end_ - summed_);
  crc_ = crc32_(crc_, std::exchange(summed_, end_), size);
  member_size_ += size;
}

void Inflater::end_member() {
  add_to_sums();
  bits_.skip_to_byte();
  require(bits_.take(32) == crc_ && bits_.take(32) == member_size_);
  next_ = Next::kZeros;
}

void Inflater::skip_zero() {
  if (bits_.left() && !(bits_.peek() & 0xff)) return bits_.skip(8);
  next_ = bits_.left() ? Next::kMember : Next::kNothing;
}

}  // namespace headrace::gzip
