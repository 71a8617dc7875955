#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <array>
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

std::unique_ptr<ImageCodec> load_codec(int64_t format, nb::callable address_of) {
  const FindSymbol find = [&](const char* name) {
    return reinterpret_cast<void*>(nb::cast<uintptr_t>(address_of(name)));
  };
  switch (static_cast<ImageFormat>(format)) {
    case ImageFormat::kJpeg: return jpeg_codec(find);
    case ImageFormat::kPng: return png_codec(find);
    case ImageFormat::kWebp: return webp_codec(find);
    default: return nullptr;
  }
}

Numpy<int64_t> measure(nb::list buffers, nb::handle spans) {
  const Strings images(buffers, spans);
  Array<int64_t> headers;
  {
    const WithoutGil released;
    for (const View image : images.views) {
      const ImageHeader header = read_image_header(image);
      for (const int64_t value : {static_cast<int64_t>(header.format), header.height, header.width})
        headers.push(value);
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
  using Triple = std::array<float, 3>;

  nb::class_<ImageCodec>(module, "Codec").def("adopt_own_huffman", [](ImageCodec& codec, nb::handle sample) {
    return codec.adopt_own_huffman(Borrowed(sample).view());
  });
  nb::class_<ImageStyle>(module, "Style")
      .def("__init__", [](ImageStyle* self, int type, bool gray, bool channels_first, int sampling, Triple mean,
                          Triple deviation, float pad, bool fast_dct, bool draft) {
        if (type < 0 || type > 2 || sampling < 0 || sampling > 2) throw nb::value_error("no such type or sampling");
        new (self) ImageStyle{static_cast<PixelType>(type),
                              gray,
                              channels_first,
                              static_cast<Sampling>(sampling),
                              {mean[0], mean[1], mean[2]},
                              {deviation[0], deviation[1], deviation[2]},
                              pad,
                              fast_dct,
                              draft};
      });
  module.def("load_codec", load_codec);
  module.def("measure", measure);
  module.def("paint", paint, "codec"_a.none(), "buffers"_a, "spans"_a, "headers"_a, "plans"_a, "style"_a, "batch"_a);
});

}  // namespace
}  // namespace headrace
