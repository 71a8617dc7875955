#include <algorithm>
#include <optional>

#include "core/gather.h"
#include "support.h"

namespace headrace {
namespace {

template <class T>
Numpy<const T> view_of(const Array<T>& array, const Records& owner) {
  return Numpy<const T>(array.data(), {array.size()}, nb::find(owner));
}

Records copy_records(nb::handle data_object, nb::handle offsets_object) {
  const Borrowed data(data_object), offsets(offsets_object);
  const WithoutGil released;
  Records records;
  uint8_t* const copy = records.blocks.emplace_back(data.size()).data();
  if (data.size()) std::memcpy(copy, data.data(), data.size());
  for (size_t row = 0; row + 1 < offsets.size<int64_t>(); ++row) {
    const uint64_t start = offsets.data<uint64_t>()[row], stop = offsets.data<uint64_t>()[row + 1];
    if (start > stop || stop > data.size()) throw std::out_of_range("offsets point outside the values");
    records.add({copy + start, copy + stop}, 0, static_cast<int64_t>(row));
  }
  return records;
}

auto gather_records(nb::list chunks, nb::handle refs_object) {
  const std::vector<const Records*> borrowed = borrow_records(chunks);
  const Borrowed refs(refs_object);
  Array<uint8_t> data;
  Array<int64_t> offsets;
  {
    const WithoutGil released;
    const Array<View> views = resolve(borrowed, refs.data<int64_t>(), refs.size<int64_t>());
    offsets.room(views.size() + 1);
    offsets.push(0);
    for (size_t i = 0; i < views.size(); ++i) offsets.push(offsets.back() + static_cast<int64_t>(views[i].size()));
    uint8_t* const to = data.room(static_cast<size_t>(offsets.back()));
    for (size_t i = 0; i < views.size(); ++i) std::memcpy(to + offsets[i], views[i].begin, views[i].size());
    data.advance(static_cast<size_t>(offsets.back()));
  }
  return std::pair(to_numpy(data), to_numpy(offsets));
}

void copy(nb::handle from_object, nb::handle to_object) {
  const Borrowed from(from_object), to(to_object, true);
  if (from.size() > to.size()) throw nb::value_error("no room");
  std::optional<WithoutGil> released;
  if (from.size() >= kWorthReleasing) released.emplace();
  std::copy_n(from.data(), from.size(), to.data());
}

void bound_copy_runs(nb::handle from_object, nb::handle to_object, size_t width, nb::handle sources_object,
                     nb::handle targets_object, nb::handle counts_object) {
  const Borrowed from(from_object), to(to_object, true);
  const Borrowed sources(sources_object), targets(targets_object), counts(counts_object);
  if (sources.size() != counts.size() || targets.size() != counts.size()) throw nb::value_error("lengths differ");
  const WithoutGil released;
  copy_runs(from.view(), to.data(), to.size(), width, sources.data<int64_t>(), targets.data<int64_t>(),
            counts.data<int64_t>(), counts.size<int64_t>());
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<Records>(module, "Records")
      .def("__len__", &Records::size)
      .def_prop_ro("offsets", [](const Records& own) { return view_of(own.offsets, own); })
      .def_prop_ro("positions", [](const Records& own) { return view_of(own.origins().positions, own); })
      .def_prop_ro("shards", [](const Records& own) { return view_of(own.origins().shards, own); })
      .def("take", [](const Records& records, nb::handle rows_object) {
        const Borrowed rows(rows_object);
        const WithoutGil released;
        return records.take(rows.data<int64_t>(), rows.size<int64_t>());
      });
  module.def("copy_records", copy_records, "data"_a, "offsets"_a);
  module.def("gather_records", gather_records, "chunks"_a, "refs"_a);
  module.def("copy", copy, "source"_a, "to"_a, "Copies to the start of `to`, without the GIL if it is much.");
  module.def("copy_runs", bound_copy_runs, "source"_a, "to"_a, "width"_a, "sources"_a, "targets"_a, "counts"_a);
  module.def("allocate", [](size_t size) { return to_numpy<uint8_t>(Block(size), size); }, "size"_a);
});

}  // namespace
}  // namespace headrace
