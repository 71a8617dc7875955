#include "example/tensor_proto.h"
#include "support.h"

namespace headrace {
namespace {

template <class Visit>
void for_each_string(const Borrowed& data, const Borrowed& offsets, Visit visit) {
  for (size_t row = 0; row + 1 < offsets.size<int64_t>(); ++row) {
    const uint64_t start = offsets.data<uint64_t>()[row], stop = offsets.data<uint64_t>()[row + 1];
    if (start > stop || stop > data.size()) throw std::out_of_range("offsets point outside the values");
    visit(View{data.data() + start, data.data() + stop});
  }
}

auto describe(nb::handle data_object, nb::handle offsets_object) {
  const Borrowed data(data_object), offsets(offsets_object);
  TensorDescriptions found;
  {
    const WithoutGil released;
    found.size_offsets.push(0);
    for_each_string(data, offsets, [&](View tensor) { describe_tensor(tensor, found); });
  }
  return std::tuple(to_numpy(found.types), to_numpy(found.sizes), to_numpy(found.size_offsets), to_numpy(found.filled));
}

auto unpack(nb::handle data_object, nb::handle offsets_object, int64_t type, uint64_t most_filled) {
  const Borrowed data(data_object), offsets(offsets_object);
  TensorElements elements;
  {
    const WithoutGil released;
    elements.values.room(data.size());
    elements.string_offsets.push(0);
    for_each_string(data, offsets, [&](View tensor) {
      if (!append_tensor(tensor, type, most_filled, elements)) throw std::invalid_argument("an unchecked tensor");
    });
  }
  return std::tuple(to_numpy(elements.values), to_numpy(elements.string_offsets));
}

const Bindings bindings([](nb::module_& module) {
  nb::module_ tensor = module.def_submodule("tensor", "Serialized TensorProtos, as one buffer and offsets into it.");
  tensor.def("describe", describe, "data"_a, "offsets"_a,
             "The DataTypes (-1 if malformed), the sizes, their offsets, and the bytes that are not stored.");
  tensor.def("unpack", unpack, "data"_a, "offsets"_a, "type"_a, "most_filled"_a,
             "The elements, and the offsets of any strings.");
});

}  // namespace
}  // namespace headrace
