// Joins and reorders the small columns of a batch in one call. NumPy would give up and retake the GIL for each.
#include <optional>

#include "arrays.h"
#include "core/streaming.h"
#include "support.h"

namespace headrace {
namespace {

constexpr size_t kLargestColumn = size_t{256} << 10;  // they share their memory, so one that is kept pins the others

// A column of the result, and the arrays that it comes from.
struct Column {
  nb::object name;
  std::vector<nb::object> sources;
  size_t rows = 0, row_bytes = 0, start = 0;

  const ArrayObject& source(size_t part) const { return *reinterpret_cast<const ArrayObject*>(sources[part].ptr()); }
};

// False unless all parts have the column as contiguous arrays of one dtype and row shape, which hold no objects.
bool find_sources(Arrays& arrays, nb::list parts, Column& column) {
  for (nb::handle part : parts) {
    PyObject* const value = PyDict_Check(part.ptr()) ? PyDict_GetItem(part.ptr(), column.name.ptr()) : nullptr;
    const ArrayObject* const array = value ? arrays.as_array(value) : nullptr;
    if (!array || !array->rank || !(array->flags & ArrayObject::kContiguous)) return false;
    column.sources.push_back(nb::borrow(value));
    if (!array->is_like(column.source(0), 1)) return false;
    column.rows += static_cast<size_t>(array->shape[0]);
  }
  column.row_bytes = static_cast<size_t>(arrays.bytes_of(column.source(0), 1));
  return arrays.is_plain(column.source(0));
}

// Makes each column for which `admit(column)` holds, with `fill(column, to)`. The others are None.
template <class Admit, class Fill>
nb::dict make_columns(nb::list parts, Admit admit, Fill fill) {
  Arrays arrays;
  nb::dict made;
  std::vector<Column> columns;
  size_t size = 0;
  for (nb::handle name : nb::object(parts[0])) {
    made[name] = nb::none();
    Column column{nb::borrow(name), {}};
    if (!find_sources(arrays, parts, column) || !admit(column)) continue;
    if (!column.row_bytes || column.rows > kLargestColumn / column.row_bytes) continue;
    column.start = size;
    size += (column.rows * column.row_bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
    columns.push_back(std::move(column));
  }
  if (columns.empty()) return made;
  Block block(size);
  {
    std::optional<WithoutGil> released;
    if (size >= kWorthReleasing) released.emplace();
    for (const Column& column : columns) fill(column, block.data() + column.start);
  }
  const nb::object memory = nb::cast(to_numpy<uint8_t>(std::move(block), size));
  for (const Column& column : columns) {
    const ArrayObject& model = column.source(0);
    nb::list shape;
    shape.append(column.rows);
    for (int axis = 1; axis < model.rank; ++axis) shape.append(model.shape[axis]);
    made[column.name] = arrays.type()(shape, nb::handle(model.dtype), memory, column.start);
  }
  return made;
}

nb::dict concat(nb::list parts) {
  const auto fill = [](const Column& column, uint8_t* to) {
    for (size_t part = 0; part < column.sources.size(); ++part) {
      const ArrayObject& source = column.source(part);
      to = std::copy_n(reinterpret_cast<const uint8_t*>(source.data), source.shape[0] * column.row_bytes, to);
    }
  };
  return make_columns(
      parts, [](const Column&) { return true; }, fill);
}

nb::dict take(nb::handle columns, nb::handle rows_object) {
  const Borrowed borrowed(rows_object);
  // A copy, which no other thread can change once it is checked. A negative row is left to NumPy, as too large.
  const std::vector<uint64_t> rows(borrowed.data<uint64_t>(), borrowed.data<uint64_t>() + borrowed.size<uint64_t>());
  const uint64_t last = rows.empty() ? 0 : *std::max_element(rows.begin(), rows.end());
  const auto admit = [&](Column& column) { return last < std::exchange(column.rows, rows.size()); };
  const auto fill = [&](const Column& column, uint8_t* to) {
    const auto copy = [&, from = column.source(0).data](auto width) {
      for (const uint64_t row : rows) std::memcpy(std::exchange(to, to + width), from + row * width, width);
    };
    if (column.row_bytes == 4) return copy(std::integral_constant<size_t, 4>{});
    column.row_bytes == 8 ? copy(std::integral_constant<size_t, 8>{}) : copy(column.row_bytes);
  };
  nb::list parts;
  parts.append(columns);
  return make_columns(parts, admit, fill);
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("batches", "A column that is left to NumPy is None in the result.");
  module.def("concat", concat, "parts"_a);
  module.def("take", take, "columns"_a, "rows"_a, "`rows` is a contiguous array of int64.");
});

}  // namespace
}  // namespace headrace
