#include <nanobind/stl/string.h>

#include <chrono>
#include <memory>

#include "support.h"
#include "tfrecord/frame.h"
#include "tfrecord/range.h"

namespace headrace {
namespace {

nb::list to_list(const std::vector<Damage>& damage) {
  nb::list result;
  for (const Damage& each : damage) {
    result.append(nb::make_tuple(static_cast<int>(each.kind), each.shard, each.position, each.records_before));
  }
  return result;
}

struct Request {
  std::string path;
  std::unique_ptr<PythonSource> remote;
  ScanOptions options;
  int64_t modified, start, stop, first;
};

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

nb::tuple read_ranges(nb::list ranges, int64_t horizon, size_t slack, bool skip_damage, size_t max_record,
                      int64_t max_gap) {
  std::vector<Request> requests;
  for (nb::handle range : ranges) {
    Request& request = requests.emplace_back();
    if (nb::isinstance<nb::tuple>(range[0])) {
      request.path = nb::cast<nb::bytes>(range[0][0]).c_str();
      request.modified = nb::cast<int64_t>(range[0][1]);
    } else {
      request.remote = std::make_unique<PythonSource>(range[0]);
      request.options.step = size_t{1} << 40;  // each read may be a request over a network
    }
    request.options.file_size = nb::cast<int64_t>(range[1]);
    request.options.shard = nb::cast<int32_t>(range[2]);
    request.options.skip_damage = skip_damage;
    request.options.max_record = max_record;
    request.options.max_gap = max_gap;
    request.options.slack = slack;
    request.start = nb::cast<int64_t>(range[3]);
    request.stop = nb::cast<int64_t>(range[4]);
    request.first = nb::cast<int64_t>(range[5]);
  }

  Records records;
  std::vector<Damage> damage;
  RangeResult result{RangeVerdict::kRead, -1};
  size_t done = 0;
  double seconds = 0;
  try {
    WithoutGil released;
    for (Request& request : requests) {
      std::unique_ptr<LocalFile> local;
      if (request.remote) {
        request.remote->released = &released;
      } else {
        local = std::make_unique<LocalFile>(request.path, request.options.file_size);
      }
      TimedSource source(local ? static_cast<ByteSource&>(*local) : *request.remote, seconds);
      result =
          read_range(source, request.options, request.start, request.stop, request.first, horizon, records, damage);
      if (local) local->verify(request.modified);
      if (result.verdict != RangeVerdict::kRead) break;
      ++done;
      if (!damage.empty()) break;
    }
  } catch (const FileError& error) {
    errno = error.number ? error.number : ESTALE;
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.what());
    throw nb::python_error();
  }
  return nb::make_tuple(std::move(records), to_list(damage), done, static_cast<int>(result.verdict), result.end,
                        seconds);
}

// Records from a stream that cannot seek, such as a decompressor.
class StreamScanner {
 public:
  StreamScanner(nb::object read_into, int32_t shard, bool skip_damage, size_t max_record, int64_t max_gap)
      : source_(std::move(read_into)),
        scanner_(source_, 0, {shard, kUnknownSize, skip_damage, max_record, size_t{1} << 20, 4096, max_gap}) {}

  nb::tuple next(int64_t size) {
    Records records;
    std::vector<Damage> damage;
    {
      WithoutGil released;
      source_.released = &released;
      scanner_.scan(scanner_.position() + size);
      scanner_.hand_over(records, damage);
    }
    return nb::make_tuple(std::move(records), to_list(damage), scanner_.at_end(), scanner_.position());
  }

 private:
  PythonSource source_;
  Scanner scanner_;
};

const Bindings bindings([](nb::module_& module) {
  module.def("is_tfrecord_header", [](nb::handle object) {
    const Borrowed data(object);
    return data.size() >= kHeaderSize && is_header(data.data());
  });
  module.def("embeds_tfrecords", [](const Records& records) {
    const WithoutGil released;
    for (size_t row = 0; row < records.size(); ++row) {
      if (find_header(records[row])) return true;
    }
    return false;
  });
  module.def("read_tfrecord_ranges", read_ranges);
  nb::class_<StreamScanner>(module, "TFRecordStream")
      .def(nb::init<nb::object, int32_t, bool, size_t, int64_t>())
      .def("next", &StreamScanner::next);
});

}  // namespace
}  // namespace headrace
