#include <algorithm>
#include <memory>

#include "block/scanner.h"
#include "block/lzo.h"
#include "support.h"

namespace headrace {
namespace {

nb::list to_list(const std::vector<BlockDamage>& damage) {
  nb::list result;
  for (const BlockDamage& each : damage) {
    result.append(nb::make_tuple(static_cast<int>(each.kind), each.shard, each.position));
  }
  return result;
}

BlockPlace to_place(nb::handle pair) {
  const BlockPlace place{nb::cast<int64_t>(pair[0]), nb::cast<int64_t>(pair[1])};
  if (place.position < 0) throw nb::value_error("no such place");
  return place;
}

nb::tuple to_tuple(BlockPlace place) { return nb::make_tuple(place.position, place.block_end); }

// A path, or the `read_into` of a remote file, with the file's size.
class File {
 public:
  File(nb::handle file, nb::handle size) : size_(nb::cast<int64_t>(size)) {
    if (nb::isinstance<nb::bytes>(file)) {
      path_ = nb::cast<nb::bytes>(file).c_str();
    } else {
      remote_ = std::make_unique<PythonSource>(nb::borrow(file));
    }
  }

  bool remote() const { return remote_ != nullptr; }
  int64_t size() const { return size_; }

  template <class Use>
  void open(WithoutGil& released, Use use) const {
    if (remote_) {
      remote_->released = &released;
      return use(*remote_);
    }
    LocalFile local(path_, size_);
    use(local);
  }

 private:
  std::string path_;
  std::unique_ptr<PythonSource> remote_;
  int64_t size_;
};

template <class Function>
void without_gil(Function function) {
  try {
    WithoutGil released;
    function(released);
  } catch (const FileError& error) {
    errno = error.number ? error.number : ESTALE;
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.what());
    throw nb::python_error();
  }
}

struct Range {
  File file;
  int32_t shard;
  int64_t start, stop;
  BlockPlace from;
};

nb::tuple read_ranges(nb::list described, bool skip_damage, size_t max_record) {
  std::vector<Range> ranges;
  for (nb::handle each : described) {
    ranges.push_back({File(each[0], each[1]), nb::cast<int32_t>(each[2]), nb::cast<int64_t>(each[3]),
                      nb::cast<int64_t>(each[4]), to_place(each[5])});
  }
  Records records;
  std::vector<BlockDamage> damage;
  BlockPlace end;
  size_t done = 0;
  without_gil([&](WithoutGil& released) {
    for (; done < ranges.size() && damage.empty(); ++done) {
      const Range& range = ranges[done];
      BlockOptions options{range.shard, range.file.size(), skip_damage, max_record};
      if (range.file.remote()) options.page = 64 << 10;
      range.file.open(released, [&](ByteSource& source) {
        BlockPlace from = range.from;
        std::vector<BlockPlace> unused;
        // Each hop would be a request over a network, so a remote file is read through instead.
        if (!range.file.remote()) from = BlockScanner(source, from, options).hop(range.start, INT64_MAX, unused);
        BlockScanner scanner(source, from, options);
        scanner.scan(range.start, range.stop, records, damage);
        end = scanner.place();
      });
    }
  });
  return nb::make_tuple(std::move(records), to_list(damage), done, to_tuple(end));
}

nb::tuple hop(nb::handle file_object, nb::handle size, nb::handle from_object, int64_t stop, int64_t spacing) {
  const File file(file_object, size);
  BlockPlace place = to_place(from_object);
  BlockOptions options;
  options.file_size = file.size();
  if (file.remote()) options.page = static_cast<size_t>(std::clamp<int64_t>(stop - place.position, 64 << 10, 8 << 20));
  Array<int64_t> flat;
  without_gil([&](WithoutGil& released) {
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
  return nb::make_tuple(to_numpy(flat), to_tuple(place));
}

class Stream {
 public:
  Stream(nb::object read_into, int32_t shard, bool skip_damage, size_t max_record)
      : source_(std::move(read_into)), scanner_(source_, {}, {shard, BlockOptions::kStream, skip_damage, max_record}) {}

  nb::tuple next(int64_t size) {
    Records records;
    std::vector<BlockDamage> damage;
    without_gil([&](WithoutGil& released) {
      source_.released = &released;
      scanner_.scan(0, scanner_.place().position + size, records, damage);
    });
    return nb::make_tuple(std::move(records), to_list(damage), scanner_.ended(), scanner_.place().position);
  }

 private:
  PythonSource source_;
  BlockScanner scanner_;
};

Numpy<uint8_t> frame(nb::handle class_name_object, nb::handle data_object, nb::handle offsets_object) {
  const Borrowed class_name(class_name_object), data(data_object), offsets(offsets_object);
  if (offsets.size<int64_t>() == 0) throw nb::value_error("offsets are empty");
  Array<uint8_t> block;
  without_gil([&](WithoutGil&) {
    write_block(class_name.view(), data.view(), offsets.data<int64_t>(), offsets.size<int64_t>() - 1, block);
  });
  return to_numpy(block);
}

Numpy<uint8_t> compress(nb::handle object) {
  const Borrowed data(object);
  Array<uint8_t> packed;
  without_gil([&](WithoutGil&) { packed.advance(lzo_compress(data.view(), packed.room(lzo_bound(data.size())))); });
  return to_numpy(packed);
}

bool decompress(nb::handle data_object, nb::handle to_object) {
  const Borrowed data(data_object), to(to_object, true);
  const WithoutGil released;
  return lzo_decompress(data.view(), to.data(), to.size());
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("block");
  module.attr("MARKER") = nb::bytes(kBlockMarker, sizeof kBlockMarker);
  module.def("read_ranges", read_ranges);
  module.def("hop", hop);
  module.def("frame", frame);
  module.def("lzo_compress", compress);
  module.def("lzo_decompress", decompress);
  nb::class_<Stream>(module, "Stream").def(nb::init<nb::object, int32_t, bool, size_t>()).def("next", &Stream::next);
});

}  // namespace
}  // namespace headrace
