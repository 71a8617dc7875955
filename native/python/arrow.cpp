#include <nanobind/stl/vector.h>

#include "arrow/gather.h"
#include "support.h"

namespace headrace {
namespace {

template <class T>
const T& opened(nb::handle capsule, const char* name) {
  const void* const held = PyCapsule_GetPointer(capsule.ptr(), name);
  if (!held) throw nb::python_error();
  return *static_cast<const T*>(held);
}

struct Batch {
  Batch(nb::handle schema, nb::object array)
      : owner(std::move(array)),
        column(opened<ArrowSchema>(schema, "arrow_schema"), opened<ArrowArray>(owner, "arrow_array")) {}

  nb::object owner;
  ArrowColumn column;
};

Numpy<int64_t> offsets_of(const Batch& batch) {
  Block totals((batch.column.length + 1) * sizeof(int64_t));
  {
    const WithoutGil released;
    batch.column.add_up_sizes(reinterpret_cast<int64_t*>(totals.data()));
  }
  return to_numpy<int64_t>(std::move(totals), batch.column.length + 1);
}

template <class T>
nb::object or_none(std::optional<Array<T>>& array) {
  return array ? nb::cast(to_numpy(*array)) : nb::none();
}

nb::tuple gather(nb::list batches, nb::handle refs_object, nb::handle flat_object, nb::handle to_object,
                 const std::vector<std::vector<size_t>>& paths) {
  std::vector<const ArrowColumn*> borrowed;
  borrowed.reserve(batches.size());
  for (nb::handle batch : batches) borrowed.push_back(&nb::cast<const Batch&>(batch).column);
  const Borrowed refs(refs_object), flat(flat_object), to(to_object, true);
  const size_t count = refs.size<int64_t>(), columns = flat.size<uint64_t>() / 3;
  std::vector<std::vector<Gathered>> gathered;
  std::vector<size_t> with_nulls;
  Array<uint8_t> nulls;
  {
    const WithoutGil released;
    ArrowRows rows(borrowed, refs.data<int64_t>(), count);
    for (size_t i = 0; i < columns; ++i) {
      const uint64_t* const entry = flat.data<uint64_t>() + 3 * i;
      const uint64_t width = entry[1], start = entry[2];
      if (!width || start > to.size() || count > (to.size() - start) / width) throw std::out_of_range("no room");
      if (rows.gather_flat(entry[0], width, to.data() + start, nulls.room(count))) {
        with_nulls.push_back(i);
        nulls.advance(count);
      }
    }
    for (const std::vector<size_t>& path : paths) gathered.push_back(rows.gather(path));
  }
  nb::list fields;
  for (std::vector<Gathered>& levels : gathered) {
    nb::list field;
    for (Gathered& each : levels) {
      field.append(nb::make_tuple(or_none(each.offsets), or_none(each.values), or_none(each.nulls)));
    }
    fields.append(field);
  }
  return nb::make_tuple(with_nulls, to_numpy(nulls), fields);
}

Numpy<uint8_t> writable(nb::handle buffer) {
  const Borrowed bytes(buffer);
  return Numpy<uint8_t>(bytes.data(), {bytes.size()}, buffer);
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("arrow");
  nb::class_<Batch>(module, "Batch").def(nb::init<nb::handle, nb::object>()).def("offsets", offsets_of);
  module.def("writable", writable, "buffer"_a, "The bytes of an Arrow buffer, which Arrow may think read-only.");
  module.def("gather", gather);
});

}  // namespace
}  // namespace headrace
