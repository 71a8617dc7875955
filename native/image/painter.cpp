#include "image/painter.h"

#include <cmath>

#include "image/upright.h"

namespace headrace {
namespace {

constexpr int64_t kLongestSide = int64_t{1} << 30;

// The decoder's own shrinking filters poorly, so it leaves at least this factor to the real filter.
constexpr double kLeftToFilter = 1.5;

size_t size_of(PixelType type) { return type == PixelType::kUint8 ? 1 : type == PixelType::kFloat32 ? 4 : 2; }

// The highest value of an integer type, and 0 for floats.
int highest(PixelType type) { return type == PixelType::kUint8 ? 255 : type == PixelType::kUint16 ? 65535 : 0; }

bool within(int64_t start, int64_t size, int64_t end) {
  return start >= 0 && size > 0 && size <= end && start <= end - size;
}

bool fits(const AxisPlan& axis, int64_t source, int64_t place) {
  return source <= kLongestSide && place <= kLongestSide && axis.resized <= kLongestSide * kLongestSide &&
         within(axis.start, axis.size, source) && within(axis.offset, axis.kept, axis.resized) && axis.kept <= place;
}

// In place, with the weights of ITU-R BT.601.
void to_gray(int16_t* levels, size_t pixels) {
  for (size_t x = 0; x < pixels; ++x) {
    levels[x] =
        static_cast<int16_t>((4899 * levels[3 * x] + 9617 * levels[3 * x + 1] + 1868 * levels[3 * x + 2] + 8192) >> 14);
  }
}

void to_gray(float* levels, size_t pixels) {
  for (size_t x = 0; x < pixels; ++x) {
    levels[x] = static_cast<float>(0.299 * levels[3 * x] + 0.587 * levels[3 * x + 1] + 0.114 * levels[3 * x + 2]);
  }
}

template <class Level>
void split_planes(const Level* __restrict levels, size_t pixels, Level* __restrict red, Level* __restrict green,
                  Level* __restrict blue) {
  for (size_t x = 0; x < pixels; ++x) {
    red[x] = levels[3 * x];
    green[x] = levels[3 * x + 1];
    blue[x] = levels[3 * x + 2];
  }
}

// Adds the levels of each channel to its total.
void add_up(const int16_t* levels, size_t size, size_t channels, double* totals) {
  constexpr size_t kLanes = 24, kMostSafe = kLanes << 15;
  for (; size > kMostSafe; levels += kMostSafe, size -= kMostSafe) add_up(levels, kMostSafe, channels, totals);
  int32_t sums[kLanes] = {};
  for (; size >= kLanes; levels += kLanes, size -= kLanes) {
#pragma GCC unroll 1
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += levels[lane];
  }
  for (size_t lane = 0; lane < size; ++lane) sums[lane] += levels[lane];
  int64_t thirds[3] = {};
  for (size_t lane = 0; lane < kLanes; ++lane) thirds[lane % 3] += sums[lane];
  for (size_t third = 0; third < 3; ++third) totals[channels == 3 ? third : 0] += static_cast<double>(thirds[third]);
}

void add_up(const float* levels, size_t size, size_t channels, double* totals) {
  for (size_t at = 0; at < size; ++at) totals[at % channels] += levels[at];
}

class RawCodec final : public ImageCodec {
  Pixels decode(View data, const ImageHeader& header, const Wanted& wanted, Block& memory) const override {
    const size_t stride = wanted.pixel_bytes() * static_cast<size_t>(header.width);
    if (data.size() != stride * static_cast<size_t>(header.height)) throw BrokenImage(kSizesDisagree);
    std::memcpy(reserve(memory, data.size()), data.begin, data.size());  // for the padding
    return {memory.data(), stride, 0, 0};
  }
};

}  // namespace

const ImageCodec& raw_codec() {
  static const RawCodec codec{};
  return codec;
}

ImagePainter::ImagePainter(const ImageStyle& style, uint8_t* batch, size_t size)
    : style_(style), batch_(batch), batch_values_(size / size_of(style.type)) {
  bool sound = !highest(style.type) || (style.pad >= 0 && style.pad <= static_cast<float>(highest(style.type)));
  for (const float deviation : style.deviation) sound &= deviation > 0;
  if (!sound || reinterpret_cast<uintptr_t>(batch) % size_of(style.type))
    throw std::invalid_argument("bad image style");
}

void ImagePainter::paint(const ImageCodec& codec, View data, const ImageHeader& header, const ImagePlan& plan) {
  check(header, plan);
  const int shrink = shrink_for(header, plan, codec.most_shrink());
  rows_.plan(plan.rows, plan.method, style_.sampling, shrink, false);
  columns_.plan(plan.columns, plan.method, style_.sampling, shrink, plan.flip);
  column_taps_.plan(columns_);
  const Box box{rows_.low, rows_.high, columns_.low, columns_.high};
  const bool deep = header.format == ImageFormat::kPng && header.bits == 16 && style_.type != PixelType::kUint8;
  const Wanted wanted{box, shrink, style_.fast_dct, deep, style_.indices};
  const Pixels pixels = header.orientation == 1 ? codec.decode(data, header, wanted, decoded_)
                                                : decode_upright(codec, data, header, wanted, decoded_, turned_);
  if (deep) return draw_as_styled<DeepRows>(pixels, plan);
  with_ops([&](auto ops) { draw_as_styled<RowsFor<decltype(ops)>>(pixels, plan); });
}

template <class Rows>
void ImagePainter::draw_as_styled(const Pixels& pixels, const ImagePlan& plan) {
  auto& scratch = std::get<Scratch<typename Rows::Level>>(scratch_);
  // Columns with few taps read on, with weight 0, as far as those with the most.
  scratch.blended.resize(3 * static_cast<size_t>(columns_.high - columns_.low) + 6 * column_taps_.pairs + kPadding);
  scratch.planes.resize(3 * static_cast<size_t>(plan.columns.kept));
  source_rows_.resize(rows_.stride);
  switch (style_.type) {
    case PixelType::kUint8: return draw<Rows, uint8_t>(pixels, plan);
    case PixelType::kUint16: return draw<Rows, uint16_t>(pixels, plan);
    case PixelType::kFloat32: return draw<Rows, float>(pixels, plan);
    case PixelType::kBfloat16: return draw<Rows, Bfloat16>(pixels, plan);
  }
}

void ImagePainter::check(const ImageHeader& header, const ImagePlan& plan) const {
  const bool transposed = is_transposed(header);
  bool sound = fits(plan.rows, transposed ? header.width : header.height, plan.height) &&
               fits(plan.columns, transposed ? header.height : header.width, plan.width) &&
               within(plan.place, plan.height * plan.width * static_cast<int64_t>(channels()),
                      static_cast<int64_t>(batch_values_)) &&
               plan.method >= Method::kBilinear && plan.method <= Method::kArea;
  for (const double factor : plan.factors) sound &= std::abs(factor) <= 1e6;
  if (!sound) throw std::invalid_argument("an image's plan does not fit the image or the batch");
}

int ImagePainter::shrink_for(const ImageHeader& header, const ImagePlan& plan, int most) const {
  if (!style_.draft || style_.sampling != Sampling::kAntialiased || plan.method == Method::kNearest) return 1;
  const auto ratio = [](const AxisPlan& axis) {
    return static_cast<double>(axis.size) / static_cast<double>(axis.resized);
  };
  int shrink = most;
  while (shrink > 1 && shrink * kLeftToFilter > std::min(ratio(plan.rows), ratio(plan.columns))) shrink /= 2;
  // Shrinking rounds the sides up, which would move the pixels of an axis that is then reversed.
  while (header.orientation != 1 && (header.height | header.width) % shrink) shrink /= 2;
  return shrink;
}

void ImagePainter::set_tones(const ImagePlan& plan, bool deep, const double* mean_levels) {
  const bool integers = highest(style_.type), changed = plan.color != ColorChange::kNone;
  const double white = deep ? 65535 : 255 << kLevelBits, top = style_.indices && !deep ? 255 : highest(style_.type);
  // TensorFlow's aligned bicubic leaves its overshoot in.
  const bool clipped = integers || changed || style_.sampling != Sampling::kCorners;
  float gain[3], bias[3], low[3], high[3];
  for (size_t channel = 0; channel < channels(); ++channel) {
    const double span = integers ? top : 1.0 / style_.deviation[channel];
    const double black = integers ? 0.5 : 0.0 - style_.mean[channel] * span;
    const double factor = changed ? plan.factors[channel] : 1;
    gain[channel] = static_cast<float>(factor / white * span);
    bias[channel] = static_cast<float>((1 - factor) * mean_levels[channel] / white * span + black);
    low[channel] = clipped ? static_cast<float>(black) : -INFINITY;
    high[channel] = clipped ? static_cast<float>(black + span) : INFINITY;
  }
  for (size_t plane = 0; plane < (style_.channels_first ? channels() : 1); ++plane) {
    for (size_t at = 0; at < Tone::kPeriod; ++at) {
      const size_t channel = style_.channels_first || style_.gray ? plane : at % 3;
      tones_[plane].gain[at] = gain[channel];
      tones_[plane].bias[at] = bias[channel];
      tones_[plane].low[at] = low[channel];
      tones_[plane].high[at] = high[channel];
    }
  }
}

template <class Rows, class Value>
void ImagePainter::draw(const Pixels& pixels, const ImagePlan& plan) {
  const auto height = static_cast<size_t>(plan.rows.kept), width = static_cast<size_t>(plan.columns.kept);
  // Contrast needs the mean of all rows before it can store one. Otherwise a single row is held, in the cache.
  const bool needs_mean = plan.color == ColorChange::kContrast;
  const size_t stride = needs_mean ? 3 * width : 0;
  using Level = typename Rows::Level;
  auto* const levels = reinterpret_cast<Level*>(reserve(resized_, (stride * height + 3 * width) * sizeof(Level)));
  double means[3] = {};
  if (needs_mean) {
    for (size_t row = 0; row < height; ++row) {
      resize_row<Rows>(pixels, row, levels + row * stride);
      add_up(levels + row * stride, width * channels(), channels(), means);
    }
    for (double& mean : means) mean /= static_cast<double>(height * width);
  }
  set_tones(plan, std::is_same_v<Rows, DeepRows>, means);
  for (size_t row = 0; row < static_cast<size_t>(plan.height); ++row) {
    if (row < height && !needs_mean) resize_row<Rows>(pixels, row, levels);
    store_row<Rows, Value>(row < height ? levels + row * stride : nullptr, row, plan);
  }
}

template <class Rows>
void ImagePainter::resize_row(const Pixels& pixels, size_t row, typename Rows::Level* to) {
  auto* const blended = std::get<Scratch<typename Rows::Level>>(scratch_).blended.data();
  const auto count = static_cast<size_t>(rows_.count[row]), pairs = (count + 1) / 2;
  const uint8_t* const first = pixels.data + static_cast<size_t>(rows_.first[row] - pixels.top) * pixels.stride +
                               (std::is_same_v<Rows, DeepRows> ? 6 : 3) * (columns_.low - pixels.left);
  for (size_t tap = 0; tap < 2 * pairs; ++tap) source_rows_[tap] = first + std::min(tap, count - 1) * pixels.stride;
  const size_t size = 3 * static_cast<size_t>(columns_.high - columns_.low);
  Rows::blend_rows(source_rows_.data(), &rows_.weights[row * rows_.stride], pairs, size, blended);
  Rows::blend_columns(blended, column_taps_, to);
  if (style_.gray) to_gray(to, columns_.first.size());
}

// A row without levels is all padding.
template <class Rows, class Value>
void ImagePainter::store_row(const typename Rows::Level* levels, size_t row, const ImagePlan& plan) {
  const size_t planes = style_.channels_first ? channels() : 1, depth = channels() / planes;
  const size_t size = levels ? static_cast<size_t>(plan.columns.kept) * depth : 0;
  const size_t stride = static_cast<size_t>(plan.width) * depth;
  if (planes == 3 && levels) {
    auto* const split = std::get<Scratch<typename Rows::Level>>(scratch_).planes.data();
    split_planes(levels, size, split, split + size, split + 2 * size);
    levels = split;
  }
  for (size_t plane = 0; plane < planes; ++plane) {
    Value* const to =
        reinterpret_cast<Value*>(batch_) + plan.place + (plane * static_cast<size_t>(plan.height) + row) * stride;
    if (levels) Rows::store(levels + plane * size, size, tones_[plane], to);
    std::fill(to + size, to + stride, from_float<Value>(style_.pad));
  }
}

}  // namespace headrace
