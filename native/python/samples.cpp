// The loops over a Python dataset's examples. They hold the GIL, and leave every uncommon type to Python.
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <deque>
#include <optional>

#include "arrays.h"
#include "support.h"

namespace headrace {
namespace {

// Roughly the memory that examples take. Orders rest on it, so it looks at the content alone and must not change.
class Sizer {
 public:
  static constexpr int kDeepest = 6;
  static constexpr int64_t kObjectBytes = 32;

  // `inside(value)` gives the size of a value of an uncommon type, or the values that it holds.
  explicit Sizer(nb::handle inside) : inside_(inside) {}

  int64_t size_of(PyObject* value, int depth = kDeepest) {
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value) || !depth) return kObjectBytes;
    if (PyUnicode_CheckExact(value) || PyBytes_CheckExact(value) || PyByteArray_CheckExact(value))
      return kObjectBytes + PyObject_Length(value);
    if (const ArrayObject* array = arrays_.as_array(value)) return kObjectBytes + arrays_.bytes_of(*array);
    if (PyDict_CheckExact(value)) {
      Py_ssize_t place = 0;
      return total(PyDict_Size(value), depth, [&] {
        PyObject* field = nullptr;
        PyDict_Next(value, &place, nullptr, &field);
        return nb::borrow(field);
      });
    }
    const nb::object items =
        PyTuple_CheckExact(value) || PyList_CheckExact(value) ? nb::borrow(value) : inside_(nb::handle(value));
    if (PyLong_Check(items.ptr())) return nb::cast<int64_t>(items);
    const nb::iterator iterator = nb::iter(items);
    return total(static_cast<int64_t>(nb::len(items)), depth, [&] { return nb::steal(PyIter_Next(iterator.ptr())); });
  }

 private:
  static constexpr int64_t kMostItems = 64;

  // The first items of a long container stand for all.
  template <class Next>
  int64_t total(int64_t count, int depth, Next next) {
    int64_t sum = 0;
    for (int64_t seen = 0; seen < std::min(count, kMostItems); ++seen) {
      const nb::object item = next();
      if (!item.is_valid()) break;
      // An array counts in full even at the deepest level.
      sum += size_of(item.ptr(), arrays_.as_array(item.ptr()) ? 1 : depth - 1);
    }
    if (PyErr_Occurred()) throw nb::python_error();
    return kObjectBytes + (count <= kMostItems ? sum : sum * count / kMostItems);
  }

  const nb::handle inside_;
  Arrays arrays_;
};

// The example that each ref names: an index into `chunks` (high 32 bits) and a place in that list.
nb::list gather(nb::list chunks, nb::handle refs_object) {
  const Borrowed refs(refs_object);
  nb::list examples;
  for (size_t index = 0; index < refs.size<uint64_t>(); ++index) {
    const uint64_t ref = refs.data<uint64_t>()[index];
    PyObject* const chunk = PyList_GetItem(chunks.ptr(), static_cast<Py_ssize_t>(ref >> 32));
    PyObject* const example = chunk ? PyList_GetItem(chunk, static_cast<Py_ssize_t>(ref & UINT32_MAX)) : nullptr;
    if (!example || PyList_Append(examples.ptr(), example)) throw nb::python_error();
  }
  return examples;
}

// The same for examples that are rows of bytes, which it copies into `rows`.
void gather_rows(nb::list chunks, nb::handle refs_object, nb::handle rows_object) {
  const Borrowed refs(refs_object), rows(rows_object, true);
  std::deque<Borrowed> tables;
  for (nb::handle chunk : chunks) tables.emplace_back(chunk);
  const size_t count = refs.size<uint64_t>(), width = count ? rows.size() / count : 0;
  for (size_t index = 0; index < count; ++index) {
    const uint64_t ref = refs.data<uint64_t>()[index], row = ref & UINT32_MAX;
    const Borrowed& table = tables.at(ref >> 32);
    if (!width || row >= table.size() / width) throw nb::index_error("a ref points outside its chunk");
    std::memcpy(rows.data() + index * width, table.data() + row * width, width);
  }
}

bool same_key(PyObject* first, PyObject* second) {
  return first == second ||
         (PyUnicode_CheckExact(first) && PyUnicode_CheckExact(second) && !PyUnicode_Compare(first, second));
}

// A list for each field, if all examples are plain tuples of one length, or plain dicts with the same keys in order.
std::optional<nb::list> fields_of(nb::list examples) {
  const auto count = static_cast<Py_ssize_t>(examples.size());
  PyObject* const first = count ? PyList_GetItem(examples.ptr(), 0) : Py_None;
  const bool keyed = PyDict_CheckExact(first);
  if (!keyed && !PyTuple_CheckExact(first)) return std::nullopt;
  const nb::list keys(nb::borrow(first));
  const auto width = static_cast<Py_ssize_t>(keys.size());
  nb::list fields;
  for (Py_ssize_t field = 0; field < width; ++field) fields.append(nb::list());
  for (nb::handle each : examples) {
    PyObject* const example = each.ptr();
    if (Py_TYPE(example) != Py_TYPE(first) || PyObject_Length(example) != width) return std::nullopt;
    for (Py_ssize_t field = 0, place = 0; field < width; ++field) {
      PyObject *key, *value = keyed ? nullptr : PyTuple_GetItem(example, field);
      if (keyed && !(PyDict_Next(example, &place, &key, &value) && same_key(key, PyList_GetItem(keys.ptr(), field))))
        return std::nullopt;
      if (PyList_Append(PyList_GetItem(fields.ptr(), field), value)) throw nb::python_error();
    }
  }
  return fields;
}

// Writes the leaves of examples one after another: Python's bools as one byte, its ints and floats as eight, and
// NumPy's numbers and arrays as they are.
class LeafWriter {
 public:
  explicit LeafWriter(const Borrowed& memory) : to_(memory.data()), end_(to_ + memory.size()) {}

  // False unless `value` has the types, keys and shapes of `model`, which Python has checked to hold only such leaves.
  bool write(PyObject* value, PyObject* model) {
    if (Py_TYPE(value) != Py_TYPE(model)) return false;
    if (PyLong_CheckExact(value)) {
      int overflow = 0;
      const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
      return !overflow && put(&number, sizeof number);
    }
    if (PyFloat_CheckExact(value)) {
      const double number = PyFloat_AsDouble(value);
      return put(&number, sizeof number);
    }
    if (PyBool_Check(value)) {
      const uint8_t flag = value == Py_True;
      return put(&flag, sizeof flag);
    }
    if (PyDict_CheckExact(value)) return write_dict(value, model);
    if (PyTuple_CheckExact(value)) return write_tuple(value, model);
    if (const ArrayObject* array = arrays_.as_array(value)) {
      if (!array->is_like(*arrays_.as_array(model))) return false;
      if (array->flags & ArrayObject::kContiguous)
        return put(array->data, static_cast<size_t>(arrays_.bytes_of(*array)));
    }
    const nb::bytes bytes(nb::handle(value).attr("tobytes")());
    return put(bytes.c_str(), bytes.size());
  }

  bool full() const { return to_ == end_; }

 private:
  bool write_dict(PyObject* value, PyObject* model) {
    if (PyDict_Size(value) != PyDict_Size(model)) return false;
    PyObject *key, *field, *model_key, *model_field;
    for (Py_ssize_t place = 0, model_place = 0;
         PyDict_Next(value, &place, &key, &field) && PyDict_Next(model, &model_place, &model_key, &model_field);) {
      if (!same_key(key, model_key) || !write(field, model_field)) return false;
    }
    return true;
  }

  bool write_tuple(PyObject* value, PyObject* model) {
    bool alike = PyTuple_Size(value) == PyTuple_Size(model);
    for (Py_ssize_t at = 0; alike && at < PyTuple_Size(value); ++at)
      alike = write(PyTuple_GetItem(value, at), PyTuple_GetItem(model, at));
    return alike;
  }

  bool put(const void* from, size_t size) {
    if (size > static_cast<size_t>(end_ - to_)) return false;
    std::memcpy(to_, from, size);
    to_ += size;
    return true;
  }

  Arrays arrays_;
  uint8_t *to_, *end_;
};

// Fills `table` with a row for each example. False, with it partly filled, unless all are like the first.
bool fill_rows(nb::list examples, nb::handle table_object) {
  const Borrowed table(table_object, true);
  LeafWriter writer(table);
  const nb::object model = examples[0];
  for (nb::handle example : examples) {
    if (!writer.write(example.ptr(), model.ptr())) return false;
  }
  return writer.full();
}

// Takes examples until `sizes` has one for each, or they take `room` bytes. True if the iterator ended.
// For as long as they are like a `model`, they become rows of `table`. The others are appended to `examples`.
bool take(nb::handle iterator, int64_t room, nb::handle inside, nb::handle sizes_object, nb::list examples,
          nb::handle model, nb::handle table_object) {
  if (!PyIter_Check(iterator.ptr())) throw nb::type_error("not an iterator");
  const Borrowed sizes(sizes_object, true), table(table_object, true);
  Sizer sizer(inside);
  LeafWriter writer(table);
  bool alike = !model.is_none();
  const int64_t model_size = alike ? sizer.size_of(model.ptr()) : 0;
  for (size_t count = 0; room > 0 && count < sizes.size<int64_t>(); ++count) {
    const nb::object example = nb::steal(PyIter_Next(iterator.ptr()));
    if (!example.is_valid()) return PyErr_Occurred() ? throw nb::python_error() : true;
    alike = alike && writer.write(example.ptr(), model.ptr());
    const int64_t size = alike ? model_size : sizer.size_of(example.ptr());
    if (!alike) examples.append(example);
    room -= sizes.data<int64_t>()[count] = size;
  }
  return false;
}

// The reverse of `fill_rows`, into an array for each leaf.
void split_rows(nb::handle table_object, size_t count, nb::list columns) {
  const Borrowed table(table_object);
  size_t start = 0;
  for (nb::handle each : columns) {
    const Borrowed column(each, true);
    const size_t width = count ? table.size() / count : 0, size = count ? column.size() / count : 0;
    if (start + size > width) throw nb::value_error("the columns are wider than a row");
    for (size_t row = 0; row < count; ++row)
      std::memcpy(column.data() + row * size, table.data() + row * width + start, size);
    start += size;
  }
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("samples");
  module.attr("OBJECT_BYTES") = Sizer::kObjectBytes;
  module.def(
      "size_of", [](nb::handle value, nb::handle inside) { return Sizer(inside).size_of(value.ptr()); },
      "value"_a.none(), "inside"_a);
  module.def("take", take, "iterator"_a, "room"_a, "inside"_a, "sizes"_a, "examples"_a, "model"_a.none(), "table"_a);
  module.def("gather", gather, "chunks"_a, "refs"_a);
  module.def("gather_rows", gather_rows, "chunks"_a, "refs"_a, "rows"_a);
  module.def("fields_of", fields_of, "examples"_a);
  module.def("fill_rows", fill_rows, "examples"_a, "table"_a);
  module.def("split_rows", split_rows, "table"_a, "count"_a, "columns"_a);
});

}  // namespace
}  // namespace headrace
