#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "image/painter.h"
#include "support.h"

namespace headrace {
namespace {

// Byte strings that lie in several buffers.
class Strings {
 public:
  // Each row of `spans` is a buffer's index, a start and a stop.
  Strings(nb::list buffers, nb::handle spans_object) {
    for (nb::handle buffer : buffers) buffers_.emplace_back(buffer);
    const Borrowed spans(spans_object);
    for (size_t at = 0; at + 3 <= spans.size<uint64_t>(); at += 3) {
      const uint64_t* const span = spans.data<uint64_t>() + at;
      if (span[0] >= buffers_.size() || span[1] > span[2] || span[2] > buffers_[span[0]].size()) {
        throw nb::value_error("a span lies outside its buffer");
      }
      views.push_back({buffers_[span[0]].data() + span[1], buffers_[span[0]].data() + span[2]});
    }
  }

  std::vector<View> views;

 private:
  std::deque<Borrowed> buffers_;
};

std::unique_ptr<ImageCodec> load_codec(ImageFormat format, nb::callable address_of) {
  const FindSymbol find = [&](const char* name) {
    return reinterpret_cast<void*>(nb::cast<uintptr_t>(address_of(name)));
  };
  switch (format) {
    case ImageFormat::kJpeg: return jpeg_codec(find);
    case ImageFormat::kPng: return png_codec(find);
    case ImageFormat::kWebp: return webp_codec(find);
    default: return nullptr;
  }
}

Numpy<int64_t> measure(nb::list buffers, nb::handle spans) {
  const Strings images(buffers, spans);
  constexpr size_t kFields = sizeof(ImageHeader) / sizeof(int64_t);
  Array<int64_t> headers;
  {
    const WithoutGil released;
    for (const View image : images.views) {
      const ImageHeader header = read_image_header(image);
      std::memcpy(headers.room(kFields), &header, sizeof header);
      headers.advance(kFields);
    }
  }
  return to_numpy(headers);
}

std::vector<std::pair<size_t, std::string>> paint(const ImageCodec* codec, nb::list buffers, nb::handle spans,
                                                  nb::handle headers_object, nb::handle plans_object,
                                                  const ImageStyle& style, nb::handle batch_object) {
  const Strings images(buffers, spans);
  const Borrowed headers(headers_object), plans(plans_object), batch(batch_object, true);
  const size_t count = images.views.size();
  if (headers.size() != count * sizeof(ImageHeader) || plans.size() != count * sizeof(ImagePlan)) {
    throw nb::value_error("each image needs one header and one plan");
  }
  std::vector<std::pair<size_t, std::string>> broken;
  const WithoutGil released;
  ImagePainter painter(style, batch.data(), batch.size());
  for (size_t index = 0; index < count; ++index) {
    try {
      painter.paint(codec ? *codec : raw_codec(), images.views[index], headers.data<ImageHeader>()[index],
                    plans.data<ImagePlan>()[index]);
    } catch (const BrokenImage& error) {
      broken.emplace_back(index, error.what());
    }
  }
  return broken;
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("images");

  nb::enum_<ImageFormat>(module, "ImageFormat", nb::is_arithmetic())
      .value("UNKNOWN", ImageFormat::kUnknown)
      .value("JPEG", ImageFormat::kJpeg)
      .value("PNG", ImageFormat::kPng)
      .value("WEBP", ImageFormat::kWebp)
      .value("ANIMATED_WEBP", ImageFormat::kAnimatedWebp)
      .value("LOSSLESS_JPEG", ImageFormat::kLosslessJpeg);
  nb::enum_<Colors>(module, "Colors", nb::is_arithmetic())
      .value("FULL", Colors::kFull)
      .value("GRAY", Colors::kGray)
      .value("PALETTE", Colors::kPalette);
  nb::enum_<Method>(module, "Method", nb::is_arithmetic())
      .value("BILINEAR", Method::kBilinear)
      .value("NEAREST", Method::kNearest)
      .value("BICUBIC", Method::kBicubic)
      .value("AREA", Method::kArea);
  nb::enum_<ColorChange>(module, "ColorChange", nb::is_arithmetic())
      .value("NONE", ColorChange::kNone)
      .value("BRIGHTNESS", ColorChange::kBrightness)
      .value("CONTRAST", ColorChange::kContrast);
  nb::enum_<PixelType>(module, "PixelType")
      .value("UINT8", PixelType::kUint8)
      .value("UINT16", PixelType::kUint16)
      .value("FLOAT32", PixelType::kFloat32)
      .value("BFLOAT16", PixelType::kBfloat16);
  nb::enum_<Sampling>(module, "Sampling")
      .value("ANTIALIASED", Sampling::kAntialiased)
      .value("CENTERS", Sampling::kCenters)
      .value("CORNERS", Sampling::kCorners);

  nb::class_<ImageCodec>(module, "Codec")
      .def_prop_ro("has_own_huffman", &ImageCodec::has_own_huffman)
      .def(
          "adopt_own_huffman",
          [](ImageCodec& codec, nb::handle sample) { return codec.adopt_own_huffman(Borrowed(sample).view()); },
          "sample"_a);
  nb::class_<ImageStyle>(module, "Style")
      .def(nb::init<>())
      .def_rw("type", &ImageStyle::type)
      .def_rw("gray", &ImageStyle::gray)
      .def_rw("channels_first", &ImageStyle::channels_first)
      .def_rw("sampling", &ImageStyle::sampling)
      .def_rw("mean", &ImageStyle::mean)
      .def_rw("deviation", &ImageStyle::deviation)
      .def_rw("pad", &ImageStyle::pad)
      .def_rw("fast_dct", &ImageStyle::fast_dct)
      .def_rw("draft", &ImageStyle::draft)
      .def_rw("indices", &ImageStyle::indices);
  module.def("load_codec", load_codec, "format"_a, "address_of"_a);
  module.def("measure", measure, "buffers"_a, "spans"_a);
  module.def("paint", paint, "codec"_a.none(), "buffers"_a, "spans"_a, "headers"_a, "plans"_a, "style"_a, "batch"_a);
});

}  // namespace
}  // namespace headrace
