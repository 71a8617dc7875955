#include "files.h"
#include "tfrecord/frame.h"
#include "tfrecord/range.h"

namespace headrace {
namespace {

using DamageList = std::vector<std::tuple<DamageKind, int32_t, int64_t>>;

DamageList to_list(const std::vector<Damage>& damage) {
  DamageList list;
  for (const Damage& each : damage) list.emplace_back(each.kind, each.shard, each.position);
  return list;
}

auto bound_read_ranges(const std::vector<RangeRequest>& ranges, int64_t horizon, size_t slack, bool skip_damage,
                       size_t max_record, int64_t max_gap) {
  Records records;
  std::vector<Damage> damage;
  const auto [done, result, seconds] = read_each(ranges, damage, [&](ByteSource& source, const FileRange& range) {
    ScanOptions options{range.shard, range.file.size(), skip_damage, max_record};
    options.slack = slack;
    options.max_gap = max_gap;
    if (range.file.remote()) options.step = size_t{1} << 40;  // each read may be a request over a network
    options.alignment = range.file.remote() ? 1 : 64;
    return read_range(source, options, range.start, range.stop, range.first, horizon, records, damage);
  });
  return std::tuple(std::move(records), to_list(damage), done, result.verdict, result.end, seconds);
}

class TFRecordStream {
 public:
  TFRecordStream(nb::object readinto, int32_t shard, bool skip_damage, size_t max_record, int64_t max_gap)
      : readinto_(std::move(readinto)),
        source_(readinto_, true),
        skip_damage_(skip_damage),
        scanner_(source_, 0, {shard, kUnknownSize, skip_damage, max_record, size_t{1} << 20, 4096, max_gap}) {}

  auto next(int64_t size) {
    Records records;
    std::vector<Damage> damage;
    with_files([&](WithoutGil& released) {
      source_.released = &released;
      scanner_.scan(scanner_.position() + size);
      scanner_.hand_over(records, damage);
    });
    const bool halted = !damage.empty() && (!skip_damage_ || damage.back().kind >= DamageKind::kTooLarge);
    return std::tuple(std::move(records), to_list(damage), halted || scanner_.at_end());
  }

 private:
  nb::object readinto_;
  PythonSource source_;
  bool skip_damage_;
  Scanner scanner_;
};

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("tfrecord", "TFRecord framing.");
  nb::enum_<DamageKind>(module, "DamageKind")
      .value("BAD_HEADER", DamageKind::kBadHeader)
      .value("BAD_PAYLOAD", DamageKind::kBadPayload)
      .value("TRUNCATED", DamageKind::kTruncated)
      .value("TOO_LARGE", DamageKind::kTooLarge)
      .value("LONG_GAP", DamageKind::kLongGap);
  module.def("is_header", [](nb::handle object) {
    const Borrowed data(object);
    return data.size() >= kHeaderSize && is_header(data.data());
  });
  module.def("embeds_records", [](const Records& records) {
    const WithoutGil released;
    for (size_t row = 0; row < records.size(); ++row) {
      if (find_header(records[row])) return true;
    }
    return false;
  });
  module.def("read_ranges", bound_read_ranges, "ranges"_a, "horizon"_a, "slack"_a, "skip_damage"_a, "max_record"_a,
             "max_gap"_a,
             "Reads each (file, its size, shard, start, stop, first record or -1), up to one that needs attention.\n\n"
             "Returns the records, each (kind, shard, position) of damage, the ranges done, the verdict on the next,\n"
             "where the record after the last range starts, and the seconds spent waiting for bytes.");
  nb::class_<TFRecordStream>(module, "TFRecordStream",
                             "The records of bytes that come in order, such as a decompressor's.")
      .def(nb::init<nb::object, int32_t, bool, size_t, int64_t>(), "readinto"_a, "shard"_a, "skip_damage"_a,
           "max_record"_a, "max_gap"_a)
      .def("next", &TFRecordStream::next, "size"_a,
           "The records in about `size` bytes, any damage, and whether that is all.");
});

}  // namespace
}  // namespace headrace
