// Turns one encoded image into its place in a batch: resize, crop, flip, colour, normalise and pad, in one pass over
// only the pixels that are kept.
#pragma once

#include <array>
#include <tuple>

#include "image/codec.h"
#include "image/rows.h"

namespace headrace {

enum class PixelType { kUint8, kFloat32, kBfloat16, kUint16 };
enum class ColorChange : int64_t { kNone, kBrightness, kContrast };

// What all images of a column share. Floats are (value from 0 to 1 - mean) / deviation.
struct ImageStyle {
  PixelType type = PixelType::kUint8;
  bool gray = false, channels_first = false;
  Sampling sampling = Sampling::kAntialiased;
  std::array<float, 3> mean{0, 0, 0}, deviation{1, 1, 1};
  float pad = 0;
  bool fast_dct = false;
  bool draft = false;    // let the codec shrink the image
  bool indices = false;  // keep the numbers that a palette or grey image stores, unscaled
};

// What is done to one image, once it is upright. Python fills these in as an array.
struct ImagePlan {
  AxisPlan rows, columns;
  Method method;
  int64_t flip;
  ColorChange color;
  double factors[3];      // of the colour change, for each channel
  int64_t height, width;  // of its place. The kept pixels go at the top left.
  int64_t place;          // the index of its first value in the batch
};

// Holds scratch memory, so each thread needs its own. A plan that does not fit its image or the batch throws
// std::invalid_argument.
class ImagePainter {
 public:
  // `batch` is aligned for the style's type, and holds `size` bytes.
  ImagePainter(const ImageStyle& style, uint8_t* batch, size_t size);

  // Throws BrokenImage.
  void paint(const ImageCodec& codec, View data, const ImageHeader& header, const ImagePlan& plan);

 private:
  template <class Level>
  struct Scratch {
    std::vector<Level> blended, planes;
  };

  size_t channels() const { return style_.gray ? 1 : 3; }
  void check(const ImageHeader& header, const ImagePlan& plan) const;
  int shrink_for(const ImageHeader& header, const ImagePlan& plan, int most) const;
  void set_tones(const ImagePlan& plan, bool deep, const double* mean_levels);

  template <class Rows>
  void draw_as_styled(const Pixels& pixels, const ImagePlan& plan);
  template <class Rows, class Value>
  void draw(const Pixels& pixels, const ImagePlan& plan);
  template <class Rows>
  void resize_row(const Pixels& pixels, size_t row, typename Rows::Level* to);
  template <class Rows, class Value>
  void store_row(const typename Rows::Level* levels, size_t row, const ImagePlan& plan);

  const ImageStyle style_;
  uint8_t* const batch_;
  const size_t batch_values_;
  Taps rows_, columns_;
  ColumnTaps column_taps_;
  Tone tones_[3];  // one for each plane
  std::vector<const uint8_t*> source_rows_;
  std::tuple<Scratch<int16_t>, Scratch<float>> scratch_;
  Block decoded_, turned_, resized_;
};

// For images that were decoded elsewhere: its data is the RGB pixels themselves.
const ImageCodec& raw_codec();

}  // namespace headrace
