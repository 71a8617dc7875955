#include <csetjmp>
#include <cstdio>

#include "image/codec.h"

namespace headrace {
namespace {

struct Png;   // libpng's state
struct Info;  // and what it knows of the image

// libpng reports errors through a function that must not return, so nothing between the setjmp and the library may
// have a destructor.
struct Session {
  View input;
  Png* png = nullptr;
  Info* info = nullptr;
  std::jmp_buf escape = {};
  char message[200] = {};

  [[noreturn]] void fail(const char* problem) {
    std::snprintf(message, sizeof message, "%s", problem);
    std::longjmp(escape, 1);
  }
};

// The callbacks are given only libpng's own state.
thread_local Session* current = nullptr;

void on_error(Png*, const char* problem) { current->fail(problem); }
void on_warning(Png*, const char*) {}

void on_read(Png*, uint8_t* to, size_t size) {
  View& input = current->input;
  if (size > input.size()) current->fail("it is cut short");
  std::memcpy(to, input.begin, size);
  input.begin += size;
}

// In place, from one channel to three.
template <class Value>
void triple(uint8_t* row, size_t width) {
  for (size_t at = 3 * width; at--;) store(row + at * sizeof(Value), load<Value>(row + at / 3 * sizeof(Value)));
}

class PngCodec final : public ImageCodec {
 public:
  bool load(const FindSymbol& find) {
    return link(find, "png_set_expand", expand_) && link(find, "png_set_gray_to_rgb", gray_to_rgb_) &&
           link(find, "png_set_packing", unpack_) && link(find, "png_set_strip_alpha", strip_alpha_) &&
           link(find, "png_set_strip_16", strip_16_) && link(find, "png_set_swap", swap_bytes_) &&
           link(find, "png_get_libpng_ver", version_) && link(find, "png_create_read_struct", create_) &&
           link(find, "png_create_info_struct", create_info_) && link(find, "png_destroy_read_struct", destroy_) &&
           link(find, "png_set_read_fn", set_reader_) && link(find, "png_set_user_limits", set_limits_) &&
           link(find, "png_set_keep_unknown_chunks", keep_chunks_) && link(find, "png_read_info", read_info_) &&
           link(find, "png_set_interlace_handling", count_passes_) && link(find, "png_read_update_info", update_) &&
           link(find, "png_get_image_height", height_) && link(find, "png_get_rowbytes", row_bytes_) &&
           link(find, "png_read_row", read_row_) && link(find, "png_read_end", read_end_);
  }

  Pixels decode(View data, const ImageHeader& header, const Wanted& wanted, Block& memory) const override {
    const size_t stride = wanted.pixel_bytes() * static_cast<size_t>(header.width);
    uint8_t* const rows = reserve(memory, stride * static_cast<size_t>(header.height));
    Session session{data};
    current = &session;
    const bool sound = read(session, header, wanted, rows, stride);
    destroy_(&session.png, &session.info, nullptr);
    current = nullptr;
    if (!sound) throw BrokenImage(session.message);
    for (int64_t row = 0; wanted.indices && row < header.height; ++row) {
      uint8_t* const values = rows + static_cast<size_t>(row) * stride;
      (wanted.deep ? triple<uint16_t> : triple<uint8_t>)(values, static_cast<size_t>(header.width));
    }
    return {rows, stride, 0, 0};
  }

 private:
  __attribute__((noinline)) bool read(Session& session, const ImageHeader& header, const Wanted& wanted, uint8_t* rows,
                                      size_t stride) const {
    if (setjmp(session.escape)) return false;
    Png* const png = session.png = create_(version_(nullptr), nullptr, on_error, on_warning);
    Info* const info = session.info = png ? create_info_(png) : nullptr;
    if (!info) session.fail("libpng could not start");
    set_reader_(png, nullptr, on_read);
    set_limits_(png, INT32_MAX, INT32_MAX);       // the caller has its own
    keep_chunks_(png, kNever, nullptr, kExtras);  // text and profiles can inflate to any size
    read_info_(png, info);
    strip_alpha_(png);
    (wanted.deep ? swap_bytes_ : strip_16_)(png);
    if (wanted.indices) {
      unpack_(png);
    } else {
      expand_(png);
      gray_to_rgb_(png);
    }
    const int passes = count_passes_(png);
    update_(png, info);
    const size_t row_bytes = wanted.indices ? stride / 3 : stride;
    if (height_(png, info) != header.height || row_bytes_(png, info) != row_bytes) session.fail(kSizesDisagree);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t row = 0; row < header.height; ++row)
        read_row_(png, rows + static_cast<size_t>(row) * stride, nullptr);
    }
    read_end_(png, nullptr);
    return true;
  }

  static constexpr int kNever = 1, kExtras = -1;
  using Conversion = void (*)(Png*);
  using Report = void (*)(Png*, const char*);

  Conversion expand_, gray_to_rgb_, unpack_, strip_alpha_, strip_16_, swap_bytes_;
  const char* (*version_)(const Png*);
  Png* (*create_)(const char* version, void* context, Report error, Report warning);
  Info* (*create_info_)(Png*);
  void (*destroy_)(Png**, Info**, Info**);
  void (*set_reader_)(Png*, void* context, void (*read)(Png*, uint8_t*, size_t));
  void (*set_limits_)(Png*, uint32_t width, uint32_t height);
  void (*keep_chunks_)(Png*, int when, const uint8_t* names, int count);
  void (*read_info_)(Png*, Info*);
  int (*count_passes_)(Png*);
  void (*update_)(Png*, Info*);
  uint32_t (*height_)(const Png*, const Info*);
  size_t (*row_bytes_)(const Png*, const Info*);
  void (*read_row_)(Png*, uint8_t* row, uint8_t* display);
  void (*read_end_)(Png*, Info*);
};

}  // namespace

std::unique_ptr<ImageCodec> png_codec(const FindSymbol& find) {
  auto codec = std::make_unique<PngCodec>();
  return codec->load(find) ? std::move(codec) : nullptr;
}

}  // namespace headrace
