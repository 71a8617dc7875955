// Decoding through libjpeg-turbo, libpng and libwebp. They are found at run time, so building needs none of them.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>

#include "core/memory.h"
#include "image/header.h"

namespace headrace {

struct BrokenImage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Rows [top, bottom) and columns [left, right).
struct Box {
  int64_t top, bottom, left, right;
};

// Part of an image as RGB, in a Block. `data` is the pixel at (top, left).
struct Pixels {
  const uint8_t* data;
  size_t stride;
  int64_t top, left;
};

// What a codec is asked for.
struct Wanted {
  Box box;               // the pixels that are needed, of the shrunk image
  int shrink;            // a power of two to divide the size by, up to the codec's `most_shrink`
  bool fast_dct;         // for JPEG: the less accurate transform, which TensorFlow uses
  bool deep = false;     // for a 16-bit PNG: all of its bits, in place of the upper 8
  bool indices = false;  // for a palette or grey PNG: the stored numbers in each channel, in place of their colours

  size_t pixel_bytes() const { return deep ? 6 : 3; }
};

// Used from many threads at once.
class ImageCodec {
 public:
  virtual ~ImageCodec() = default;

  // For JPEG, before any other use: switches to image/huffman.h if that gives the library's pixels for `sample`.
  virtual bool adopt_own_huffman(View /*sample*/) { return false; }
  virtual bool has_own_huffman() const { return false; }

  // The largest power of two by which it can divide an image's size while it decodes.
  virtual int most_shrink() const { return 1; }

  // At least the wanted pixels, held in `memory`. Throws BrokenImage.
  virtual Pixels decode(View data, const ImageHeader& header, const Wanted& wanted, Block& memory) const = 0;
};

// The address of a library's function, or null.
using FindSymbol = std::function<void*(const char* name)>;

// Each is null if the library lacks something that is needed.
std::unique_ptr<ImageCodec> jpeg_codec(const FindSymbol& find);
std::unique_ptr<ImageCodec> png_codec(const FindSymbol& find);
std::unique_ptr<ImageCodec> webp_codec(const FindSymbol& find);

template <class Function>
bool link(const FindSymbol& find, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(find(name));
  return function != nullptr;
}

inline uint8_t* reserve(Block& memory, size_t size) {
  if (size > memory.capacity() || !memory.data()) memory.grow(size, 0);
  return memory.data();
}

inline constexpr char kSizesDisagree[] = "its headers disagree about its size";

}  // namespace headrace
