// Which source pixels, with which weights, make each pixel of a resized axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace headrace {

enum class Method : int64_t { kBilinear, kNearest, kBicubic, kArea };

enum class Sampling {
  kAntialiased,  // pixel centres correspond, and the filter widens as the image shrinks
  kCenters,      // pixel centres correspond
  kCorners,      // the first and the last pixels correspond
};

// The source's pixels [start, start + size) are resized to `resized`, of which [offset, offset + kept) are wanted.
struct AxisPlan {
  int64_t start, size, resized, offset, kept;
};

constexpr int kWeightBits = 14;

struct Taps {
  size_t stride = 0;             // weights for each pixel: an even number, padded with zeros
  std::vector<int16_t> weights;  // each pixel's sum to 1 << kWeightBits
  std::vector<int32_t> first;    // each pixel's first source pixel
  std::vector<int32_t> count;    // and how many it uses
  int64_t low = 0, high = 0;     // all of them lie in [low, high)

  // For a source that was divided by `shrink` while it was decoded, which only Sampling::kAntialiased allows.
  void plan(const AxisPlan& axis, Method method, Sampling sampling, int shrink, bool reversed);
};

}  // namespace headrace
