#include <nanobind/stl/optional.h>

#include "files.h"
#include "gzip/inflater.h"

namespace headrace {
namespace {

class GzipReader {
 public:
  GzipReader(nb::object read_into, uintptr_t crc32)
      : read_into_(std::move(read_into)),
        source_(read_into_, false),
        inflater_(source_, reinterpret_cast<Crc32>(crc32)) {}

  std::optional<size_t> readinto(nb::handle buffer) {
    const Borrowed to(buffer, true);
    WithoutGil released;
    source_.released = &released;
    try {
      return inflater_.read(to.data(), to.size());
    } catch (const gzip::Refused&) {
      return std::nullopt;
    }
  }

 private:
  nb::object read_into_;
  PythonSource source_;
  gzip::Inflater inflater_;
};

const Bindings bindings([](nb::module_& module) {
  nb::class_<GzipReader>(module, "GzipReader")
      .def(nb::init<nb::object, uintptr_t>(), "read_into"_a, "crc32"_a,
           "Takes a file's `read_into`, and the address of zlib's crc32.")
      .def("readinto", &GzipReader::readinto, "buffer"_a,
           "The count of bytes, which fill the buffer except at the end. None if the file is refused, for good.");
});

}  // namespace
}  // namespace headrace
