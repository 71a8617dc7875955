// NumPy's arrays, read in place.
#pragma once

#include <algorithm>
#include <numeric>

#include "support.h"

namespace headrace {

// How a NumPy array starts. Its own macros read these fields, so they stay in every version.
struct ArrayObject {
  PyObject_HEAD char* data;
  int rank;
  Py_intptr_t *shape, *strides;
  PyObject *base, *dtype;
  int flags;

  static constexpr int kContiguous = 1;

  bool is_like(const ArrayObject& other, int from_axis = 0) const {
    return rank == other.rank && std::equal(shape + from_axis, shape + rank, other.shape + from_axis) &&
           (dtype == other.dtype || nb::handle(dtype).equal(nb::handle(other.dtype)));
  }
};

// Reads arrays without the calls that NumPy's Python interface would take for each.
class Arrays {
 public:
  // Null for anything else, subclasses included.
  const ArrayObject* as_array(PyObject* value) const {
    return nb::handle(value).type().is(ndarray_) ? reinterpret_cast<const ArrayObject*>(value) : nullptr;
  }

  int64_t bytes_of(const ArrayObject& array, int from_axis = 0) {
    const int64_t item_bytes = dtype_of(array).item_bytes;
    return std::accumulate(array.shape + from_axis, array.shape + array.rank, item_bytes, std::multiplies<int64_t>());
  }

  // Whether its bytes are all there is to its values.
  bool is_plain(const ArrayObject& array) { return dtype_of(array).plain; }

  nb::handle type() const { return ndarray_; }

 private:
  static constexpr size_t kMostDtypes = 16;

  struct Dtype {
    nb::object object;
    int64_t item_bytes;
    bool plain;
  };

  const Dtype& dtype_of(const ArrayObject& array) {
    for (const Dtype& known : dtypes_) {
      if (known.object.ptr() == array.dtype) return known;
    }
    if (dtypes_.size() == kMostDtypes) dtypes_.clear();
    const nb::object dtype = nb::borrow(array.dtype);
    dtypes_.push_back({dtype, nb::cast<int64_t>(dtype.attr("itemsize")), !nb::cast<bool>(dtype.attr("hasobject"))});
    return dtypes_.back();
  }

  static nb::handle ndarray_type() {
    static PyObject* type = nullptr;  // not initialised in place, since an import may release the GIL
    if (!type) type = nb::object(nb::module_::import_("numpy").attr("ndarray")).release().ptr();
    return type;
  }

  const nb::handle ndarray_ = ndarray_type();
  std::vector<Dtype> dtypes_;  // that were met
};

}  // namespace headrace
