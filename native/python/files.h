// How the kernels of containers get bytes: from a local file, or from a Python function.
#pragma once

#include <cerrno>
#include <chrono>
#include <string>

#include "core/byte_source.h"
#include "core/range.h"
#include "support.h"

namespace headrace {

// Bytes from a Python function that fills a buffer and returns a count. It is called with the GIL.
class PythonSource final : public ByteSource {
 public:
  // A function that is not `in_order` takes the offset first.
  PythonSource(nb::handle fill, bool in_order) : fill_(fill), in_order_(in_order) {}

  size_t read(int64_t offset, uint8_t* to, size_t size) override {
    return released->with_gil([&] {
      const nb::object buffer =
          nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(to), static_cast<Py_ssize_t>(size), PyBUF_WRITE));
      const nb::object count = nb::steal(call_or_park([&] {
        return in_order_ ? PyObject_CallFunctionObjArgs(fill_.ptr(), buffer.ptr(), nullptr)
                         : PyObject_CallFunction(fill_.ptr(), "LO", static_cast<long long>(offset), buffer.ptr());
      }));
      if (!count.is_valid()) throw nb::python_error();
      return std::min(nb::cast<size_t>(count), size);
    });
  }

  WithoutGil* released = nullptr;  // set around each call of a kernel

 private:
  nb::handle fill_;
  bool in_order_;
};

// A local file's path and the time it was written, or the `read_into` of any other file, which must outlive this.
class KernelFile {
 public:
  KernelFile(nb::handle file, int64_t size) : size_(size) {
    if (nb::isinstance<nb::tuple>(file)) {
      const nb::bytes path = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(nb::object(file[0]).ptr()));
      if (!path.is_valid()) throw nb::python_error();
      path_ = path.c_str();
      modified_ = nb::cast<int64_t>(file[1]);
    } else {
      read_into_ = file;
    }
  }

  bool remote() const { return read_into_.is_valid(); }
  int64_t size() const { return size_; }

  // Calls `use` with the file's bytes. Throws FileError if a local file is not as it was listed.
  template <class Use>
  void open(WithoutGil& released, Use use) const {
    if (remote()) {
      PythonSource source(read_into_, false);
      source.released = &released;
      return use(source);
    }
    LocalFile local(path_, size_);
    use(local);
    local.verify(modified_);
  }

 private:
  std::string path_;
  int64_t modified_ = 0, size_;
  nb::handle read_into_;
};

// Runs `function` without the GIL, and raises OSError for a FileError.
template <class Function>
void with_files(Function function) {
  try {
    WithoutGil released;
    function(released);
  } catch (const FileError& error) {
    errno = error.number ? error.number : ESTALE;
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.what());
    throw nb::python_error();
  }
}

// Adds up the time spent waiting for bytes.
class TimedSource final : public ByteSource {
 public:
  TimedSource(ByteSource& source, double& seconds) : source_(source), seconds_(seconds) {}

  size_t read(int64_t offset, uint8_t* to, size_t size) override {
    const auto start = std::chrono::steady_clock::now();
    const size_t got = source_.read(offset, to, size);
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return got;
  }

 private:
  ByteSource& source_;
  double& seconds_;
};

// A FileRange as Python gives it, with the file's size after the file.
using RangeRequest = std::tuple<nb::object, int64_t, int32_t, int64_t, int64_t, int64_t>;

struct FileRange {
  KernelFile file;
  int32_t shard;
  int64_t start, stop;
  int64_t first;  // the first record at or past `start`, or -1 to guess it
};

// Calls `read(source, range)` without the GIL for each range, until `damage` holds any or a verdict needs attention.
// Returns the number of ranges with the verdict kRead, the last result, and the seconds spent waiting for bytes.
template <class DamageList, class Read>
auto read_each(const std::vector<RangeRequest>& requests, const DamageList& damage, Read read) {
  std::vector<FileRange> ranges;
  for (const auto& [file, size, shard, start, stop, first] : requests) {
    ranges.push_back({KernelFile(file, size), shard, start, stop, first});
  }
  RangeResult result{RangeVerdict::kRead, -1};
  size_t done = 0;
  double seconds = 0;
  with_files([&](WithoutGil& released) {
    for (; done < ranges.size() && damage.empty(); ++done) {
      ranges[done].file.open(released, [&](ByteSource& bytes) {
        TimedSource source(bytes, seconds);
        result = read(source, ranges[done]);
      });
      if (result.verdict != RangeVerdict::kRead) break;
    }
  });
  return std::tuple(done, result, seconds);
}

}  // namespace headrace
