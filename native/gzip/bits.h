// The compressed bytes of a gzip file, as bits.
#pragma once

#include <algorithm>

#include "core/byte_source.h"
#include "core/memory.h"

namespace headrace::gzip {

// The file is damaged, or is unusual. A library then reads it again, and says which.
struct Refused {};

inline void require(bool condition) {
  if (HR_UNLIKELY(!condition)) throw Refused{};
}

// At least 57 bits, from the bit at `position` on.
inline uint64_t bits_at(const uint8_t* data, size_t position) {
  return load<uint64_t>(data + position / 8) >> position % 8;
}

// A stretch of the file. Positions count its bits, and hold until the next `top_up`.
class Bits {
 public:
  static constexpr size_t kReach = size_t{24} << 10;

  explicit Bits(ByteSource& source) : source_(source) {}

  // Makes kReach bytes from the position on readable. Those past the end of the file are zero.
  void top_up() {
    const size_t used = position / 8, kept = size_ - used;
    if (ended_ || kept >= kReach) return;
    const size_t wanted = std::clamp(static_cast<size_t>(fetched_), kFirstRead, kRead);
    Block next(kept + wanted + kReach);
    if (kept) std::memcpy(next.data(), data() + used, kept);
    const size_t got = source_.read(fetched_, next.data() + kept, wanted);
    block_ = std::move(next);
    fetched_ += static_cast<int64_t>(got);
    size_ = kept + got;
    position %= 8;
    if ((ended_ = got < wanted)) std::memset(block_.data() + size_, 0, kReach);
  }

  const uint8_t* data() const { return block_.data(); }
  size_t left() const { return 8 * size_ - position; }
  // The position, counted from the start of the file.
  int64_t offset() const { return 8 * fetched_ - static_cast<int64_t>(left()); }

  uint64_t peek() const { return bits_at(data(), position); }
  void skip(size_t count) {
    require(count <= left());
    position += count;
  }
  void skip_to_byte() { position += -position % 8; }
  uint32_t take(size_t count) {
    const uint64_t bits = peek() & ((uint64_t{1} << count) - 1);
    skip(count);
    return static_cast<uint32_t>(bits);
  }

  size_t position = 0;

 private:
  static constexpr size_t kFirstRead = size_t{64} << 10, kRead = size_t{512} << 10;

  ByteSource& source_;
  Block block_;
  size_t size_ = 0;
  int64_t fetched_ = 0;
  bool ended_ = false;
};

}  // namespace headrace::gzip
