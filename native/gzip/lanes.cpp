#include "gzip/lanes.h"

#include "core/simd.h"

namespace headrace::gzip {
namespace {

constexpr size_t kBetweenLooks = 32;   // steps
constexpr size_t kNarrowestGap = 512;  // bits; across less, one lane is done before others would be in step
constexpr size_t kNowhere = SIZE_MAX;

}  // namespace

// Where a step starts.
size_t Lanes::Lane::position(size_t at) const {
  size_t found = positions[at / kStride];
  for (size_t each = at - at % kStride; each < at; ++each) found += steps[each] & kCountMask;
  return found;
}

// The literal or length that starts there.
size_t Lanes::Lane::find_position(size_t wanted, size_t taken) const {
  const auto passed = static_cast<size_t>(std::upper_bound(positions, positions + taken / kStride, wanted) - positions);
  if (!passed) return kNowhere;
  for (size_t at = (passed - 1) * kStride; at < passed * kStride; ++at) {
    if (position(at) == wanted && !in_match(at)) return at;
  }
  return kNowhere;
}

// The first of some steps that ends the block, or stands for no symbol.
inline size_t Lanes::Lane::find_end(size_t from, size_t to) const {
  int16_t highest = 0;
  for (size_t at = from; at < to; ++at) highest = std::max(highest, static_cast<int16_t>(steps[at]));
  if (highest < kEndOfBlock) return kNowhere;
  while (static_cast<int16_t>(steps[from]) < kEndOfBlock) ++from;
  return from;
}

// Returns the last step.
__attribute__((noinline)) Step Lanes::Lane::stride_with_care(const uint8_t* data, const BlockCodes& codes, size_t at) {
  uint32_t here = positions[at / kStride];
  for (size_t each = at; each < at + kStride; ++each) {
    bits[each] = static_cast<uint32_t>(bits_at(data, here));
    steps[each] = codes.step_at(bits[each], in_match(each));
    here += steps[each] & kCountMask;
  }
  positions[at / kStride + 1] = here;
  return steps[at + kStride - 1];
}

// A stride is served by one load, whose top bit is set. Where that bit ends up tells how many were used. If it is
// shifted out, the load was too short or a step was kLongCode, and the stride is taken again.
template <size_t kUsed>
inline void Lanes::advance(const uint8_t* data, const BlockCodes& codes) {
  const auto* const tables = reinterpret_cast<const uint8_t*>(codes.tables());
  size_t step[kUsed];
  for (size_t lane = 0; lane < kUsed; ++lane) step[lane] = lanes_[lane].in_match(taken_) ? kLength : 0;
  for (size_t stride = taken_ / kStride, stop = stride + kBetweenLooks / kStride; stride < stop; ++stride) {
    uint64_t bits[kUsed];
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kUsed; ++lane) {
      const uint32_t position = lanes_[lane].positions[stride];
      bits[lane] = (load<uint64_t>(data + position / 8) | uint64_t{1} << 63) >> position % 8;
    }
#pragma GCC unroll 8
    for (size_t each = 0; each < kStride; ++each) {
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kUsed; ++lane) {
        const uint8_t* table = tables + (step[lane] & kLength);
        asm("" : "+r"(table));  // or the compiler would add it to the index, which comes later
        step[lane] = load<Step>(table + bits[lane] % kTableSize * sizeof(Step));
        lanes_[lane].bits[stride * kStride + each] = static_cast<uint32_t>(bits[lane]);
        lanes_[lane].steps[stride * kStride + each] = static_cast<Step>(step[lane]);
        bits[lane] >>= step[lane] & kCountMask;
      }
    }
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kUsed; ++lane) {
      uint32_t* const position = &lanes_[lane].positions[stride];
      if (HR_LIKELY(bits[lane])) {
        position[1] = (position[0] & ~7u) + static_cast<uint32_t>(__builtin_clzll(bits[lane]));
      } else {
        step[lane] = lanes_[lane].stride_with_care(data, codes, stride * kStride);
      }
    }
  }
  taken_ += kBetweenLooks;
}

void Lanes::join(size_t used) {
  size_t start = 0;
  for (joined_ = 0; joined_ < used && start != kNowhere;) {
    Lane& lane = lanes_[joined_++];
    lane.start = start;
    lane.stop = taken_ - lane.in_match(taken_);
    if (joined_ < used) start = lanes_[joined_].find_position(lane.position(lane.stop), taken_);
  }
}

// Returns whether the block has ended, at the stop of the last lane that is joined.
template <size_t kUsed>
inline bool Lanes::run(const uint8_t* data, const BlockCodes& codes) {
  taken_ = joined_ = given_ = 0;
  for (bool last = false; !last && joined_ < kUsed;) {
    advance<kUsed>(data, codes);
    last = taken_ == kMostSteps || lanes_[0].find_end(taken_ - kBetweenLooks, taken_) != kNowhere;
    if (last || lanes_[0].position(taken_) >= lanes_[1].positions[0]) join(kUsed);
  }
  for (size_t index = 0; index < joined_; ++index) {
    Lane& lane = lanes_[index];
    if (const size_t end = lane.find_end(lane.start, lane.stop); end != kNowhere) {
      require(lane.steps[end] < kNoSymbol);
      lane.stop = end;
      joined_ = index + 1;
      return true;
    }
  }
  return false;
}

bool Lanes::read(Bits& bits, const BlockCodes& codes, size_t expected) {
  const size_t gap = std::clamp(expected / kCount, kNarrowestGap, kUsualSteps * bits_a_step_);
  for (size_t lane = 0; lane < kCount; ++lane) {
    lanes_[lane].positions[0] = static_cast<uint32_t>(bits.position + lane * gap);
  }
  const bool ended = gap > kNarrowestGap ? with_ops([&](auto) { return run<kCount>(bits.data(), codes); })
                                         : with_ops([&](auto) { return run<1>(bits.data(), codes); });
  bits_a_step_ = std::clamp<size_t>((lanes_[0].position(taken_) - bits.position) / taken_, 1, 8);
  const Lane& last = lanes_[joined_ - 1];
  bits.skip(last.position(last.stop + ended) - bits.position);
  return !ended;
}

Symbols Lanes::take() {
  while (given_ < joined_ && lanes_[given_].start == lanes_[given_].stop) ++given_;
  if (given_ == joined_) return {};
  const Lane& lane = lanes_[given_++];
  const size_t count = lane.stop - lane.start;
  with_ops([this, count, first = lane.steps + lane.start](auto) {
    const Step* __restrict const steps = first;
    uint8_t* __restrict const values = values_, * __restrict const marks = marks_;
    for (size_t at = 0, stop = count; at < stop; ++at) {
      const Step step = steps[at];
      values[at] = static_cast<uint8_t>(step >> kValueShift);
      marks[at] = static_cast<uint8_t>((step & kCountMask) | (step & kLength) >> 8);
    }
  });
  std::fill_n(marks_ + count, kPadding, 0);
  return {count, values_, marks_, lane.bits + lane.start};
}

}  // namespace headrace::gzip
