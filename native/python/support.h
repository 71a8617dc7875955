// What every binding needs: releasing the GIL, and moving memory to and from NumPy.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <exception>
#include <vector>

#include "core/records.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace headrace {

// Each binding file adds its part to the module by defining one of these.
struct Bindings {
  using Bind = void (*)(nb::module_&);
  explicit Bindings(Bind bind) { all().push_back(bind); }
  static std::vector<Bind>& all() {
    static std::vector<Bind> registered;
    return registered;
  }
};

// Runs `call`, a call of Python's C API. Python ends a thread that wants the GIL while the interpreter exits, with
// pthread_exit. That would unwind our frames, whose destructors would then release or use a GIL that they do not hold.
// So the thread is parked here instead, as Python 3.14 does itself.
template <class Call>
auto call_or_park(Call call) {
  struct Park {
    bool armed = true;
    ~Park() {
      while (armed) pause();
    }
  } park;
  const auto result = call();
  park.armed = false;
  return result;
}

inline void retake_gil(PyThreadState* state) {
  call_or_park([state] { return PyEval_RestoreThread(state), true; });
}

constexpr size_t kWorthReleasing = size_t{32} << 10;  // bytes to copy; fewer take less time than retaking the GIL

// Releases the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() { retake_gil(state_); }

  // `function` must run any Python code through `call_or_park`.
  template <class Function>
  auto with_gil(Function function) {
    retake_gil(state_);
    struct Release {
      ~Release() { PyEval_SaveThread(); }
    } release;
    return function();
  }

 private:
  PyThreadState* state_;
};

// The contiguous memory of any object with the buffer protocol. Far cheaper to take than an nb::ndarray.
class Borrowed {
 public:
  explicit Borrowed(nb::handle object, bool writable = false) {
    if (PyObject_GetBuffer(object.ptr(), &buffer_, writable ? PyBUF_WRITABLE : PyBUF_SIMPLE)) throw nb::python_error();
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&buffer_); }

  template <class T = uint8_t>
  T* data() const {
    return static_cast<T*>(buffer_.buf);
  }
  template <class T = uint8_t>
  size_t size() const {
    return static_cast<size_t>(buffer_.len) / sizeof(T);
  }
  View view() const { return {data(), data() + size()}; }

 private:
  Py_buffer buffer_;
};

template <class T>
using Numpy = nb::ndarray<nb::numpy, T, nb::ndim<1>>;

template <class T>
Numpy<T> to_numpy(Block block, size_t count) {
  Block* const owned = new Block(std::move(block));
  return Numpy<T>(owned->data(), {count},
                  nb::capsule(owned, [](void* held) noexcept { delete static_cast<Block*>(held); }));
}

template <class T>
Numpy<T> to_numpy(Array<T>& array) {
  const size_t count = array.size();
  return to_numpy<T>(array.release(), count);
}

// The caller's list keeps the Records alive.
inline std::vector<const Records*> borrow_records(nb::list chunks) {
  std::vector<const Records*> borrowed;
  borrowed.reserve(chunks.size());
  for (nb::handle chunk : chunks) borrowed.push_back(&nb::cast<const Records&>(chunk));
  return borrowed;
}

}  // namespace headrace
