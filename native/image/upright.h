// Decoding an image that is stored on its side, upside down or mirrored.
#pragma once

#include "image/codec.h"

namespace headrace {

inline bool is_transposed(const ImageHeader& header) { return header.orientation >= 5; }

// Like `codec.decode`, but the box and the result are those of the upright image, which is held in `turned`.
// `wanted.shrink` must divide both sides.
Pixels decode_upright(const ImageCodec& codec, View data, const ImageHeader& header, const Wanted& wanted,
                      Block& decoded, Block& turned);

}  // namespace headrace
