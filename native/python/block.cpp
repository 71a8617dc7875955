#include <algorithm>

#include "block/lzo.h"
#include "block/scanner.h"
#include "files.h"

namespace headrace {
namespace {

using DamageList = std::vector<std::tuple<BlockFault, int32_t, int64_t>>;
using Place = std::pair<int64_t, int64_t>;

DamageList to_list(const std::vector<BlockDamage>& damage) {
  DamageList list;
  for (const BlockDamage& each : damage) list.emplace_back(each.kind, each.shard, each.position);
  return list;
}

BlockPlace from_pair(Place place) {
  if (place.first < 0) throw std::invalid_argument("no such place");
  return {place.first, place.second};
}

Place to_pair(BlockPlace place) { return {place.position, place.block_end}; }

using Request = std::tuple<nb::object, int64_t, int32_t, int64_t, int64_t, Place>;

auto read_ranges(const std::vector<Request>& ranges, bool skip_damage, size_t max_record) {
  std::vector<KernelFile> files;
  for (const Request& range : ranges) files.emplace_back(std::get<0>(range), std::get<1>(range));
  Records records;
  std::vector<BlockDamage> damage;
  BlockPlace end;
  size_t done = 0;
  with_files([&](WithoutGil& released) {
    for (; done < ranges.size() && damage.empty(); ++done) {
      const Request& range = ranges[done];
      const KernelFile& file = files[done];
      const int64_t start = std::get<3>(range), stop = std::get<4>(range);
      BlockOptions options{std::get<2>(range), file.size(), skip_damage, max_record};
      if (file.remote()) options.page = 64 << 10;
      file.open(released, [&](ByteSource& source) {
        BlockPlace from = from_pair(std::get<5>(range));
        std::vector<BlockPlace> unused;
        // Each hop would be a request over a network, so a remote file is read through instead.
        if (!file.remote()) from = BlockScanner(source, from, options).hop(start, INT64_MAX, unused);
        BlockScanner scanner(source, from, options);
        scanner.scan(start, stop, records, damage);
        end = scanner.place();
      });
    }
  });
  return std::tuple(std::move(records), to_list(damage), done, to_pair(end));
}

auto hop(nb::handle file_object, int64_t size, Place from, int64_t stop, int64_t spacing) {
  const KernelFile file(file_object, size);
  BlockPlace place = from_pair(from);
  BlockOptions options;
  options.file_size = file.size();
  if (file.remote()) options.page = static_cast<size_t>(std::clamp<int64_t>(stop - place.position, 64 << 10, 8 << 20));
  Array<int64_t> flat;
  with_files([&](WithoutGil& released) {
    file.open(released, [&](ByteSource& source) {
      std::vector<BlockPlace> index;
      BlockScanner scanner(source, place, options);
      scanner.hop(stop, spacing, index);
      place = scanner.place();
      for (const BlockPlace& each : index) {
        flat.push(each.position);
        flat.push(each.block_end);
      }
    });
  });
  return std::pair(to_numpy(flat), to_pair(place));
}

class BlockStream {
 public:
  BlockStream(nb::object readinto, int32_t shard, bool skip_damage, size_t max_record)
      : readinto_(std::move(readinto)),
        source_(readinto_, true),
        scanner_(source_, {}, {shard, BlockOptions::kStream, skip_damage, max_record}) {}

  auto next(int64_t size) {
    Records records;
    std::vector<BlockDamage> damage;
    with_files([&](WithoutGil& released) {
      source_.released = &released;
      scanner_.scan(0, scanner_.place().position + size, records, damage);
    });
    return std::tuple(std::move(records), to_list(damage), scanner_.ended());
  }

 private:
  nb::object readinto_;
  PythonSource source_;
  BlockScanner scanner_;
};

Numpy<uint8_t> frame(nb::handle class_name_object, nb::handle data_object, nb::handle offsets_object) {
  const Borrowed class_name(class_name_object), data(data_object), offsets(offsets_object);
  if (offsets.size<int64_t>() == 0) throw nb::value_error("offsets are empty");
  Array<uint8_t> block;
  {
    const WithoutGil released;
    write_block(class_name.view(), data.view(), offsets.data<int64_t>(), offsets.size<int64_t>() - 1, block);
  }
  return to_numpy(block);
}

Numpy<uint8_t> compress(nb::handle object) {
  const Borrowed data(object);
  Array<uint8_t> packed;
  {
    const WithoutGil released;
    packed.advance(lzo_compress(data.view(), packed.room(lzo_bound(data.size()))));
  }
  return to_numpy(packed);
}

bool decompress(nb::handle data_object, nb::handle to_object) {
  const Borrowed data(data_object), to(to_object, true);
  const WithoutGil released;
  return lzo_decompress(data.view(), to.data(), to.size());
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("block", "The block container, and LZO1X.");
  module.attr("MARKER") = nb::bytes(kBlockMarker, sizeof kBlockMarker);
  nb::enum_<BlockFault>(module, "BlockFault")
      .value("NO_MARKER", BlockFault::kNoMarker)
      .value("BAD_LENGTH", BlockFault::kBadLength)
      .value("BAD_VERSION", BlockFault::kBadVersion)
      .value("BAD_HEADER", BlockFault::kBadHeader)
      .value("BAD_RECORD", BlockFault::kBadRecord)
      .value("TRUNCATED", BlockFault::kTruncated)
      .value("TOO_LARGE", BlockFault::kTooLarge);
  module.def("read_ranges", read_ranges, "ranges"_a, "skip_damage"_a, "max_record"_a,
             "Reads each (file, its size, shard, start, stop, a place before start), up to one that is damaged.\n\n"
             "Returns the records, each (kind, shard, position) of damage, the ranges read, and where the last ended.");
  module.def("hop", hop, "file"_a, "size"_a, "place"_a, "stop"_a, "spacing"_a,
             "Places about `spacing` apart, as a flat array of pairs, and the first place at or past `stop`.");
  module.def("frame", frame, "class_name"_a, "data"_a, "offsets"_a);
  module.def("lzo_compress", compress, "data"_a);
  module.def("lzo_decompress", decompress, "data"_a, "to"_a);
  nb::class_<BlockStream>(module, "BlockStream", "The records of bytes that come in order, such as a decompressor's.")
      .def(nb::init<nb::object, int32_t, bool, size_t>(), "readinto"_a, "shard"_a, "skip_damage"_a, "max_record"_a)
      .def("next", &BlockStream::next, "size"_a,
           "The records in about `size` bytes, any damage, and whether that is all.");
});

}  // namespace
}  // namespace headrace
