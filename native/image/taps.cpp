#include "image/taps.h"

#include <algorithm>
#include <cmath>

namespace headrace {
namespace {

// Without SSE 4.1, std::floor is slow.
int64_t round_down(double value) {
  const auto whole = static_cast<int64_t>(value);
  return whole - (value < static_cast<double>(whole));
}
int64_t round_up(double value) { return -round_down(-value); }

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

double cubic(double x, double a) {
  x = std::abs(x);
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

// The weights of one output pixel, before they are scaled to a sum of 1.
class Filter {
 public:
  Filter(const AxisPlan& axis, Method method, Sampling sampling, int shrink)
      : method_(method),
        sampling_(sampling),
        low_(axis.start / shrink),
        high_((axis.start + axis.size + shrink - 1) / shrink),
        origin_(static_cast<double>(axis.start % shrink) / shrink),
        step_(static_cast<double>(axis.size) / shrink / static_cast<double>(axis.resized)) {
    if (sampling == Sampling::kCorners) {
      const int64_t ends = axis.resized > 1;
      step_ = static_cast<float>(axis.size - ends) / static_cast<float>(axis.resized - ends);
    }
    spread_ = sampling == Sampling::kAntialiased ? std::max(step_, 1.0) : 1.0;
    const double reach = method == Method::kArea ? step_ : (method == Method::kBicubic ? 4 : 2) * spread_;
    weights_.resize(static_cast<size_t>(std::min(round_up(reach) + 2, high_ - low_)));
  }

  size_t most() const { return weights_.size(); }
  size_t count() const { return count_; }
  int64_t first() const { return low_ + first_; }
  const double* weights() const { return weights_.data(); }

  void move_to(int64_t index) {
    count_ = 0;
    if (method_ == Method::kArea) return cover(edge(index), edge(index + 1));
    if (method_ == Method::kNearest && sampling_ != Sampling::kCorners) {
      return add(round_down((static_cast<float>(index) + 0.5f) * static_cast<float>(step_)), 1);  // as in edge()
    }
    // In units where source pixel i is at i.
    const double x = sampling_ == Sampling::kCorners ? edge(index) : edge(index) + step_ / 2 - 0.5;
    if (method_ == Method::kNearest) return add(round_down(x + 0.5), 1);
    if (sampling_ == Sampling::kAntialiased) return smooth(x);
    const int64_t before = round_down(x);
    double fraction = x - static_cast<double>(before);
    if (method_ == Method::kBilinear) {
      add(before, 1 - fraction);
      return add(before + 1, fraction);
    }
    if (sampling_ == Sampling::kCorners) fraction = std::nearbyint(fraction * 1024) / 1024;
    for (int tap = -1; tap <= 2; ++tap) add(before + tap, cubic(tap - fraction, -0.75));
  }

 private:
  // Aligned corners use TensorFlow's float32 arithmetic, so that ties fall the same way.
  double edge(int64_t index) const {
    if (sampling_ == Sampling::kCorners) return static_cast<float>(index) * static_cast<float>(step_);
    return origin_ + static_cast<double>(index) * step_;
  }

  void cover(double from, double to) {
    if (to <= from) return add(round_down(from), 1);
    for (int64_t at = round_down(from), end = round_up(to); at < end; ++at) {
      add(at, std::min(static_cast<double>(at + 1), to) - std::max(static_cast<double>(at), from));
    }
  }

  // As Pillow does: what lies outside the image has no weight.
  void smooth(double x) {
    const double reach = (method_ == Method::kBicubic ? 2 : 1) * spread_, narrow = 1 / spread_;
    const int64_t end = std::min(round_up(x + reach), high_ - low_);
    for (int64_t at = std::max<int64_t>(round_down(x - reach) + 1, 0); at < end; ++at) {
      const double distance = (static_cast<double>(at) - x) * narrow;
      add(at, method_ == Method::kBicubic ? cubic(distance, -0.5) : triangle(distance));
    }
    if (!count_) add(round_down(x), 1);
  }

  // Pixels come in ascending order. Those outside the image stand for the nearest one inside.
  void add(int64_t at, double weight) {
    at = std::clamp<int64_t>(at, 0, high_ - low_ - 1);
    if (!count_) first_ = at;
    const size_t index = std::min(static_cast<size_t>(at - first_), weights_.size() - 1);
    if (index == count_) weights_[count_++] = 0;
    weights_[index] += weight;
  }

  const Method method_;
  const Sampling sampling_;
  const int64_t low_, high_;
  double origin_, step_, spread_;
  std::vector<double> weights_;
  int64_t first_ = 0;
  size_t count_ = 0;
};

}  // namespace

void Taps::plan(const AxisPlan& axis, Method method, Sampling sampling, int shrink, bool reversed) {
  Filter filter(axis, method, sampling, shrink);
  const auto pixels = static_cast<size_t>(axis.kept);
  stride = (filter.most() + 1) / 2 * 2;
  weights.assign(pixels * stride, 0);
  first.resize(pixels);
  count.resize(pixels);
  low = INT64_MAX;
  high = 0;
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    filter.move_to(axis.offset + static_cast<int64_t>(reversed ? pixels - 1 - pixel : pixel));
    double total = 0, sum = 0;
    for (size_t tap = 0; tap < filter.count(); ++tap) total += filter.weights()[tap];
    // Rounding the running sum keeps the total exact, so a flat image stays flat.
    const double unit = (1 << kWeightBits) / total;
    int64_t given = 0;
    for (size_t tap = 0; tap < filter.count(); ++tap) {
      sum += filter.weights()[tap];
      const int64_t due = round_down(sum * unit + 0.5);
      weights[pixel * stride + tap] = static_cast<int16_t>(due - given);
      given = due;
    }
    first[pixel] = static_cast<int32_t>(filter.first());
    count[pixel] = static_cast<int32_t>(filter.count());
    low = std::min(low, filter.first());
    high = std::max(high, filter.first() + count[pixel]);
  }
}

}  // namespace headrace
