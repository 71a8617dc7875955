#include "image/upright.h"

#include <algorithm>

namespace headrace {
namespace {

// Copies `height` rows of `width` pixels that lie `down` and `across` bytes apart. Bands of rows keep a transposed
// source in the cache.
template <size_t kPixel>
void gather(const uint8_t* from, int64_t down, int64_t across, int64_t height, int64_t width, uint8_t* to) {
  constexpr int64_t kBand = 16;
  for (int64_t top = 0; top < height; top += kBand) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t y = top; y < std::min(top + kBand, height); ++y)
        std::memcpy(to + static_cast<size_t>(y * width + x) * kPixel, from + (y * down + x * across), kPixel);
    }
  }
}

}  // namespace

Pixels decode_upright(const ImageCodec& codec, View data, const ImageHeader& header, const Wanted& wanted,
                      Block& decoded, Block& turned) {
  const int64_t kind = header.orientation, height = header.height / wanted.shrink, width = header.width / wanted.shrink;
  const bool rows_reversed = kind == 3 || kind == 4 || kind == 6 || kind == 7;
  const bool columns_reversed = kind == 2 || kind == 3 || kind == 7 || kind == 8;
  const Box& upright = wanted.box;
  Wanted stored = wanted;
  Box& box = stored.box;
  if (is_transposed(header)) box = {box.left, box.right, box.top, box.bottom};
  if (rows_reversed) box = {height - box.bottom, height - box.top, box.left, box.right};
  if (columns_reversed) box = {box.top, box.bottom, width - box.right, width - box.left};
  const Pixels pixels = codec.decode(data, header, stored, decoded);

  const auto stride = static_cast<int64_t>(pixels.stride), pixel = static_cast<int64_t>(wanted.pixel_bytes());
  const uint8_t* const corner = pixels.data + ((rows_reversed ? box.bottom - 1 : box.top) - pixels.top) * stride +
                                ((columns_reversed ? box.right - 1 : box.left) - pixels.left) * pixel;
  int64_t down = rows_reversed ? -stride : stride, across = columns_reversed ? -pixel : pixel;
  if (is_transposed(header)) std::swap(down, across);
  const int64_t rows = upright.bottom - upright.top, columns = upright.right - upright.left;
  uint8_t* const to = reserve(turned, static_cast<size_t>(rows * columns * pixel));
  (wanted.deep ? gather<6> : gather<3>)(corner, down, across, rows, columns, to);
  return {to, static_cast<size_t>(columns * pixel), upright.top, upright.left};
}

}  // namespace headrace
