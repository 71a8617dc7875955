// The leading fields of libjpeg's public structures. They are the same in its ABI versions 6.2, 7 and 8, and the
// library checks the version and the size that it is given.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace headrace::libjpeg {

struct Abi {
  int version;
  size_t decompressor_size;  // on 64-bit machines
};
constexpr Abi kAbis[] = {{62, 632}, {80, 656}};

enum ColorSpace : int { kRgb = 2, kCmyk = 4, kYcck = 5 };
enum DctMethod : int { kAccurateInteger, kFastInteger };
constexpr size_t kLongestMessage = 200;

struct Decompressor;

struct ErrorManager {
  void (*error_exit)(Decompressor*);
  void (*emit_message)(Decompressor*, int level);
  void (*output_message)(Decompressor*);
  void (*format_message)(Decompressor*, char* text);
  char rest[256];
};

struct ProgressManager {
  void (*progress_monitor)(Decompressor*);
  char rest[64];
};

struct Decompressor {
  ErrorManager* err;
  void* mem;
  ProgressManager* progress;
  void* client_data;
  int is_decompressor, global_state;
  void* src;
  unsigned image_width, image_height;
  int num_components, jpeg_color_space, out_color_space;
  unsigned scale_num, scale_denom;
  double output_gamma;
  int buffered_image, raw_data_out, dct_method, do_fancy_upsampling, do_block_smoothing;
  int quantizer_options[7];
  unsigned output_width, output_height;
  int out_color_components, output_components, rec_outbuf_height, actual_number_of_colors;
  void* colormap;
  unsigned output_scanline;
  int input_scan_number;
  char rest[768];
};

// Declared in jpegint.h, so the library does not vouch for it. It has begun like this since libjpeg 6b.
struct EntropyDecoder {
  void (*start_pass)(Decompressor*);
  int (*decode_mcu)(Decompressor*, int16_t** blocks);
};

// A decompressor ends with pointers to its stages: this one, and then four more.
inline EntropyDecoder& entropy_decoder(Decompressor& info, const Abi& abi) {
  EntropyDecoder* stage;
  std::memcpy(&stage, reinterpret_cast<char*>(&info) + abi.decompressor_size - 5 * sizeof stage, sizeof stage);
  return *stage;
}

}  // namespace headrace::libjpeg
