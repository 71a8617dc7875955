// What an image's headers say, read without decoding or allocating anything.
#pragma once

#include "core/bytes.h"

namespace headrace {

enum class ImageFormat : int64_t { kUnknown, kJpeg, kPng, kWebp, kAnimatedWebp, kLosslessJpeg };
enum class Colors : int64_t { kFull, kGray, kPalette };

// Python sees these as an array.
struct ImageHeader {
  ImageFormat format = ImageFormat::kUnknown;
  int64_t height = 0, width = 0;  // as stored, and below 2^31. One of them is 0 if the header is damaged.
  int64_t bits = 8;               // of each stored value
  Colors colors = Colors::kFull;
  int64_t orientation = 1;  // as EXIF numbers them: from 1, which is upright, to 8
};

ImageHeader read_image_header(View data);

inline int64_t big16(const uint8_t* at) { return at[0] << 8 | at[1]; }

}  // namespace headrace
