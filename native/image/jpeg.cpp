#include <algorithm>
#include <csetjmp>
#include <cstdio>

#include "image/codec.h"
#include "image/huffman.h"
#include "image/jpeg_abi.h"

namespace headrace {
namespace {

using libjpeg::Decompressor;

// Each scan of a progressive image costs a pass over all of it, and encoders write about ten.
constexpr int kMostScans = 500;

// Each thread keeps a copy of the largest scan that it has decoded.
constexpr size_t kLargestOwnScan = size_t{16} << 20;

// Colour is interpolated from neighbours, so pixels this near a cut would differ from those of a whole decoding.
constexpr int64_t kColorReach = 4;

// After these warnings the pixels are still right. After any other, libjpeg would go on with made-up ones.
constexpr const char* kHarmless[] = {"extraneous bytes", "unknown JFIF revision", "Unknown Adobe color transform",
                                     "Invalid SOS parameters"};

// libjpeg reports errors through a function that must not return, so nothing between a setjmp and the library may
// have a destructor.
struct Session {
  Decompressor info{};
  libjpeg::ErrorManager errors{};
  libjpeg::ProgressManager progress{};
  HuffmanScan* scan = nullptr;  // in place of libjpeg's own entropy decoder
  std::jmp_buf escape;
  char message[libjpeg::kLongestMessage] = {};

  static Session& of(Decompressor* info) { return *static_cast<Session*>(info->client_data); }

  [[noreturn]] void fail(const char* problem) {
    std::snprintf(message, sizeof message, "%s", problem);
    std::longjmp(escape, 1);
  }
};

void on_error(Decompressor* info) {
  info->err->format_message(info, Session::of(info).message);
  std::longjmp(Session::of(info).escape, 1);
}

void on_message(Decompressor* info, int level) {
  if (level >= 0) return;  // only a trace
  Session& session = Session::of(info);
  info->err->format_message(info, session.message);
  for (const char* harmless : kHarmless) {
    if (std::strstr(session.message, harmless)) return;
  }
  std::longjmp(session.escape, 1);
}

void on_progress(Decompressor* info) {
  if (info->input_scan_number > kMostScans) Session::of(info).fail("it has too many scans");
}

int on_mcu(Decompressor* info, int16_t** blocks) {
  Session& session = Session::of(info);
  if (!session.scan->next(blocks)) std::longjmp(session.escape, 1);
  return true;
}

bool has_end_marker(View data) { return data.end[-2] == 0xff && data.end[-1] == 0xd9; }

// In place. Files hold the inks inverted, as Adobe's programs write them.
void cmyk_to_rgb(uint8_t* row, size_t width) {
  for (size_t x = 0; x < width; ++x) {
    const unsigned black = row[4 * x + 3];
    for (size_t ink = 0; ink < 3; ++ink)
      row[3 * x + ink] = static_cast<uint8_t>((row[4 * x + ink] * black + 127) / 255);
  }
}

class JpegCodec final : public ImageCodec {
 public:
  bool load(const FindSymbol& find) {
    const bool linked = link(find, "jpeg_std_error", std_error_) && link(find, "jpeg_CreateDecompress", create_) &&
                        link(find, "jpeg_destroy_decompress", destroy_) && link(find, "jpeg_mem_src", mem_src_) &&
                        link(find, "jpeg_read_header", read_header_) && link(find, "jpeg_start_decompress", start_) &&
                        link(find, "jpeg_crop_scanline", crop_) && link(find, "jpeg_skip_scanlines", skip_) &&
                        link(find, "jpeg_read_scanlines", read_) && link(find, "jpeg_finish_decompress", finish_);
    if (!linked) return false;
    for (const libjpeg::Abi& abi : libjpeg::kAbis) {
      abi_ = abi;
      Session session;
      if (!open(session)) continue;
      destroy_(&session.info);
      return true;
    }
    return false;
  }

  bool adopt_own_huffman(View sample) override {
    const ImageHeader header = read_image_header(sample);
    const Wanted all{{0, header.height, 0, header.width}, 1, false};
    const auto scan = std::make_unique<HuffmanScan>();
    if (!header.height || !header.width || !scan->open(sample, 0, header.width)) return false;
    try {
      Block first, second;
      const Pixels theirs = decode_with(nullptr, sample, header, all, first);
      const Pixels ours = decode_with(scan.get(), sample, header, all, second);
      for (size_t at = 0; at < ours.stride * static_cast<size_t>(header.height); at += ours.stride) {
        if (std::memcmp(ours.data + at, theirs.data + at, 3 * static_cast<size_t>(header.width))) return false;
      }
    } catch (const BrokenImage&) {
      return false;
    }
    return own_huffman_ = true;
  }

  bool has_own_huffman() const override { return own_huffman_; }

  int most_shrink() const override { return 8; }

  Pixels decode(View data, const ImageHeader& header, const Wanted& wanted, Block& memory) const override {
    if (own_huffman_ && data.size() <= kLargestOwnScan && has_end_marker(data)) {
      thread_local const auto scan = std::make_unique<HuffmanScan>();
      const int64_t left = wanted.box.left - kColorReach, right = wanted.box.right + kColorReach;
      try {
        if (scan->open(data, left * wanted.shrink, right * wanted.shrink))
          return decode_with(scan.get(), data, header, wanted, memory);
      } catch (const BrokenImage&) {  // only libjpeg judges an image
      }
    }
    return decode_with(nullptr, data, header, wanted, memory);
  }

 private:
  // Each image gets a new decompressor: an old one would lend its tables to an image that lacks them.
  Pixels decode_with(HuffmanScan* scan, View data, const ImageHeader& header, const Wanted& wanted,
                     Block& memory) const {
    Session session;
    session.scan = scan;
    if (!open(session)) throw std::bad_alloc();
    const std::unique_ptr<Decompressor, void (*)(Decompressor*)> owner(&session.info, destroy_);
    Pixels pixels{};
    if (!read(session, data, header, wanted, memory, pixels)) throw BrokenImage(session.message);
    return pixels;
  }

  __attribute__((noinline)) bool open(Session& session) const {
    session.info.err = std_error_(&session.errors);
    session.info.client_data = &session;
    session.errors.error_exit = on_error;
    session.errors.emit_message = on_message;
    session.progress.progress_monitor = on_progress;
    if (setjmp(session.escape)) return false;
    create_(&session.info, abi_.version, abi_.decompressor_size);
    session.info.progress = &session.progress;
    return true;
  }

  __attribute__((noinline)) bool read(Session& session, View data, const ImageHeader& header, const Wanted& wanted,
                                      Block& memory, Pixels& pixels) const {
    if (setjmp(session.escape)) return false;
    start(session, data, header, wanted);
    pixels = read_box(session.info, wanted.box, memory);
    // Rows below the box are left undecoded, unless the end marker is missing and the image may be cut short.
    if (!has_end_marker(data)) {
      uint8_t* spare =
          const_cast<uint8_t*>(pixels.data) + static_cast<size_t>(wanted.box.bottom - wanted.box.top) * pixels.stride;
      while (session.info.output_scanline < session.info.output_height) read_(&session.info, &spare, 1);
      finish_(&session.info);
    }
    return true;
  }

  __attribute__((noinline)) void start(Session& session, View data, const ImageHeader& header,
                                       const Wanted& wanted) const {
    Decompressor& info = session.info;
    const int shrink = wanted.shrink;
    mem_src_(&info, data.begin, data.size());
    read_header_(&info, true);
    if (info.image_height != header.height || info.image_width != header.width) session.fail(kSizesDisagree);
    const bool inks = info.jpeg_color_space == libjpeg::kCmyk || info.jpeg_color_space == libjpeg::kYcck;
    info.out_color_space = inks ? libjpeg::kCmyk : libjpeg::kRgb;
    info.dct_method = wanted.fast_dct ? libjpeg::kFastInteger : libjpeg::kAccurateInteger;
    info.scale_num = 1;
    info.scale_denom = static_cast<unsigned>(shrink);
    start_(&info);
    if (session.scan) libjpeg::entropy_decoder(info, abi_).decode_mcu = on_mcu;
    const auto shrunk = [&](int64_t size) { return (size + shrink - 1) / shrink; };
    if (info.output_height != shrunk(header.height) || info.output_width != shrunk(header.width)) {
      session.fail("it is of a kind that cannot be scaled");
    }
  }

  // Leaves room for one more row in `memory`.
  __attribute__((noinline)) Pixels read_box(Decompressor& info, const Box& wanted, Block& memory) const {
    auto left = static_cast<unsigned>(std::max<int64_t>(wanted.left - kColorReach, 0));
    auto width = static_cast<unsigned>(std::min<int64_t>(wanted.right + kColorReach, info.output_width)) - left;
    if (width < info.output_width) crop_(&info, &left, &width);
    if (wanted.top) skip_(&info, static_cast<unsigned>(wanted.top));

    // With aligned rows libjpeg-turbo would write around the cache, and they are about to be read.
    const size_t stride = (size_t{width} * static_cast<size_t>(info.output_components) + 31) / 32 * 32;
    const auto height = static_cast<size_t>(wanted.bottom - wanted.top);
    uint8_t* const first = reserve(memory, (height + 1) * stride + 1) + 1;
    for (size_t done = 0; done < height;) {
      uint8_t* rows[16];
      const size_t count = std::min(std::size(rows), height - done);
      for (size_t row = 0; row < count; ++row) rows[row] = first + (done + row) * stride;
      const unsigned got = read_(&info, rows, static_cast<unsigned>(count));
      if (!got) Session::of(&info).fail("it has too few rows");
      done += got;
    }
    if (info.out_color_space == libjpeg::kCmyk) {
      for (size_t row = 0; row < height; ++row) cmyk_to_rgb(first + row * stride, width);
    }
    return {first, stride, wanted.top, left};
  }

  bool own_huffman_ = false;
  libjpeg::Abi abi_{};
  libjpeg::ErrorManager* (*std_error_)(libjpeg::ErrorManager*);
  void (*create_)(Decompressor*, int version, size_t size);
  void (*destroy_)(Decompressor*);
  void (*mem_src_)(Decompressor*, const uint8_t* data, unsigned long size);
  int (*read_header_)(Decompressor*, int require_image);
  int (*start_)(Decompressor*);
  void (*crop_)(Decompressor*, unsigned* left, unsigned* width);
  unsigned (*skip_)(Decompressor*, unsigned rows);
  unsigned (*read_)(Decompressor*, uint8_t** rows, unsigned count);
  int (*finish_)(Decompressor*);
};

}  // namespace

std::unique_ptr<ImageCodec> jpeg_codec(const FindSymbol& find) {
  auto codec = std::make_unique<JpegCodec>();
  return codec->load(find) ? std::move(codec) : nullptr;
}

}  // namespace headrace
