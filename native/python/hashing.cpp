#include "core/xxh64.h"
#include "support.h"

namespace headrace {
namespace {

// `hash(index)` for each index below `count`, modulo `buckets` unless that is 0.
template <class Hash>
Numpy<uint64_t> hash_each(size_t count, uint64_t buckets, Hash hash) {
  Array<uint64_t> hashes;
  {
    const WithoutGil released;
    uint64_t* const to = hashes.room(count);
    for (size_t index = 0; index < count; ++index) to[index] = buckets ? hash(index) % buckets : hash(index);
    hashes.advance(count);
  }
  return to_numpy(hashes);
}

Numpy<uint64_t> hash_integers(nb::handle values_object, uint64_t seed, uint64_t buckets) {
  const Borrowed values(values_object);
  return hash_each(values.size<uint64_t>(), buckets,
                   [&](size_t index) { return xxh64(load<uint64_t>(values.data() + 8 * index), seed); });
}

Numpy<uint64_t> hash_strings(nb::handle data_object, nb::handle offsets_object, uint64_t seed, uint64_t buckets) {
  const Borrowed data(data_object), offsets(offsets_object);
  if (!offsets.size<uint64_t>()) throw nb::value_error("offsets must not be empty");
  return hash_each(offsets.size<uint64_t>() - 1, buckets, [&](size_t index) {
    const uint64_t start = offsets.data<uint64_t>()[index], stop = offsets.data<uint64_t>()[index + 1];
    if (start > stop || stop > data.size()) throw std::out_of_range("offsets point outside the values");
    return xxh64(View{data.data() + start, data.data() + stop}, seed);
  });
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("hashing");
  module.def("hash_integers", hash_integers, "values"_a, "seed"_a, "buckets"_a);
  module.def("hash_strings", hash_strings, "data"_a, "offsets"_a, "seed"_a, "buckets"_a);
});

}  // namespace
}  // namespace headrace
