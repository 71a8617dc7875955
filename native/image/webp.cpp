#include "image/codec.h"

namespace headrace {
namespace {

class WebpCodec final : public ImageCodec {
 public:
  bool load(const FindSymbol& find) {
    return link(find, "WebPGetInfo", measure_) && link(find, "WebPDecodeRGBInto", decode_);
  }

  Pixels decode(View data, const ImageHeader& header, const Wanted&, Block& memory) const override {
    int width = 0, height = 0;
    if (!measure_(data.begin, data.size(), &width, &height)) throw BrokenImage("its header is damaged or cut short");
    if (height != header.height || width != header.width) throw BrokenImage(kSizesDisagree);
    const size_t stride = 3 * static_cast<size_t>(width), size = stride * static_cast<size_t>(height);
    uint8_t* const rows = reserve(memory, size);
    if (!decode_(data.begin, data.size(), rows, size, 3 * width)) throw BrokenImage("it is damaged or cut short");
    return {rows, stride, 0, 0};
  }

 private:
  int (*measure_)(const uint8_t* data, size_t size, int* width, int* height);
  uint8_t* (*decode_)(const uint8_t* data, size_t size, uint8_t* to, size_t room, int stride);
};

}  // namespace

std::unique_ptr<ImageCodec> webp_codec(const FindSymbol& find) {
  auto codec = std::make_unique<WebpCodec>();
  return codec->load(find) ? std::move(codec) : nullptr;
}

}  // namespace headrace
