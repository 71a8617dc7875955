#include <nanobind/stl/optional.h>

#include "cache/block.h"
#include "support.h"

namespace headrace {
namespace {

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("cache");
  module.attr("BLOCK_BYTES") = cache::kBlock;
  module.attr("HEADER_BYTES") = sizeof(cache::Header);
  module.def(
      "header_of",
      [](nb::handle data_object, uint32_t seed) {
        const Borrowed data(data_object);
        if (data.size() > cache::kBlock) throw nb::value_error("too many bytes for a block");
        const cache::Header header = cache::header_of(data.view(), seed);
        return nb::bytes(&header, sizeof header);
      },
      "data"_a, "seed"_a);
  module.def(
      "read_block",
      [](nb::bytes path, uint32_t seed, size_t start, nb::handle to_object) {
        const Borrowed to(to_object, true);
        const char* const name = path.c_str();
        const WithoutGil released;
        return cache::read_block(name, seed, start, to.data(), to.size());
      },
      "path"_a, "seed"_a, "start"_a, "to"_a, "The count of bytes read, or None if they are missing or not sound.");
});

}  // namespace
}  // namespace headrace
