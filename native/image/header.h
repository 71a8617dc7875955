// An image's format and size, read from its first bytes without decoding or allocating anything.
#pragma once

#include "core/bytes.h"

namespace headrace {

enum class ImageFormat : int64_t { kUnknown, kJpeg, kPng, kWebp, kAnimatedWebp };

struct ImageHeader {
  ImageFormat format = ImageFormat::kUnknown;
  int64_t height = 0, width = 0;  // below 2^31. One of them is 0 if the header is damaged.
};

ImageHeader read_image_header(View data);

inline int64_t big16(const uint8_t* at) { return at[0] << 8 | at[1]; }

}  // namespace headrace
