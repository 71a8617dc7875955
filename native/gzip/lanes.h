// Decodes the symbols of one DEFLATE block from several places at once.
//
// Where a code starts follows from the one before, so a single decoder waits for one table look-up after another. Here
// several lanes work side by side, and all but the first start at a guess. Such a lane gives nonsense at first, but it
// soon falls in step, since prefix codes synchronize themselves. Each lane runs on into the part of the next. If both
// then take the same step at the same bit, they agree from there on, and the next one takes over. So no guess is ever
// trusted: a lane that never falls in step only costs time.
#pragma once

#include "gzip/codes.h"

namespace headrace::gzip {

// Some consecutive symbols. A length always has its distance behind it.
struct Symbols {
  size_t count;
  const uint8_t* values;
  // How many bits each takes, and in the top bit whether it is a length. kPadding zeros follow.
  const uint8_t* marks;
  const uint32_t* bits;  // of the input, from each symbol's code on
};

class Lanes {
 public:
  // Decodes some more symbols, and moves `bits` past them. `expected` is roughly the number of bits that the block has
  // left. Returns false if it has ended.
  bool read(Bits& bits, const BlockCodes& codes, size_t expected);

  // The next part of those, which lasts until the next call. It is empty after the last.
  Symbols take();

 private:
  static constexpr size_t kCount = 5;  // more would not fit in registers
  static constexpr size_t kStride = 4, kUsualSteps = 2304, kMostSteps = 3072;
  static_assert(8 * kUsualSteps * kCount + kLongestStep * kMostSteps < 8 * Bits::kReach);

  struct Lane {
    Step steps[kMostSteps];
    uint32_t bits[kMostSteps];
    uint32_t positions[kMostSteps / kStride + 1];  // at the start of each stride
    size_t start, stop;                            // the steps that count

    bool in_match(size_t at) const { return at && steps[at - 1] & kLength; }
    size_t position(size_t at) const;
    size_t find_position(size_t wanted, size_t taken) const;
    size_t find_end(size_t from, size_t to) const;
    Step stride_with_care(const uint8_t* data, const BlockCodes& codes, size_t at);
  };

  template <size_t kUsed>
  void advance(const uint8_t* data, const BlockCodes& codes);
  void join(size_t used);
  template <size_t kUsed>
  bool run(const uint8_t* data, const BlockCodes& codes);

  Lane lanes_[kCount];
  size_t taken_ = 0;               // steps, by each lane
  size_t joined_ = 0, given_ = 0;  // lanes
  size_t bits_a_step_ = 6;         // lately
  uint8_t values_[kMostSteps + kPadding], marks_[kMostSteps + kPadding];
};

}  // namespace headrace::gzip
