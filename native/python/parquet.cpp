#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "files.h"
#include "parquet/footer.h"
#include "parquet/group.h"
#include "parquet/snappy.h"

namespace headrace::parquet {
namespace {

using ZstdDecompress = size_t (*)(void* to, size_t capacity, const void* from, size_t size);

// Each thread that is inside a reader calls back into Python through its own.
thread_local WithoutGil* released = nullptr;

nb::object memory_view(const uint8_t* data, size_t size, int access) {
  return nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(const_cast<uint8_t*>(data)),
                                           static_cast<Py_ssize_t>(size), access));
}

// A way to decompress pages.
struct PageCodec {
  Decompress decompress;
  nb::object function;
};

PageCodec zstd_at(uintptr_t address) {
  const auto decompress = [call = reinterpret_cast<ZstdDecompress>(address)](View page, size_t size, Block& room) {
    room = Block(size);
    require(call(room.data(), size, page.begin, page.size()) == size);
    return View{room.data(), room.data() + size};
  };
  return {decompress, {}};
}

PageCodec calling(nb::callable function) {
  const auto decompress = [call = nb::handle(function)](View page, size_t size, Block& room) {
    room = Block(size);
    released->with_gil([&] {
      const Borrowed result(call(memory_view(page.begin, page.size(), PyBUF_READ), size));
      require(result.size() == size);
      std::copy_n(result.data(), size, room.data());
    });
    return View{room.data(), room.data() + size};
  };
  return {decompress, function};
}

// Its start and stop, entries, stored width, highest repetition and definition levels, and codec.
using LeafRequest = std::tuple<int64_t, int64_t, size_t, size_t, size_t, size_t, std::optional<PageCodec>>;

struct ParquetRows {
  std::shared_ptr<OwnedArray> array;

  nb::object capsule() const {
    auto* const exported = new ArrowArray;
    export_array(array, *exported);
    return nb::capsule(exported, "arrow_array", [](void* held) noexcept {
      auto* const own = static_cast<ArrowArray*>(held);
      if (own->release) own->release(own);
      delete own;
    });
  }
};

class ParquetReader {
 public:
  ParquetReader(nb::object file, int64_t size, nb::handle schema, const std::vector<LeafRequest>& requests,
                uintptr_t crc32)
      : file_(std::move(file)) {
    std::vector<StoredLeaf> leaves;
    for (const auto& [start, stop, entries, width, repeated, defined, codec] : requests) {
      const ColumnChunk chunk{
          start, stop, entries, width, codec ? codec->decompress : Decompress(), reinterpret_cast<Crc32>(crc32)};
      leaves.push_back({chunk, repeated, defined});
      if (codec) functions_.push_back(codec->function);
    }
    const auto* const fields = static_cast<const ArrowSchema*>(PyCapsule_GetPointer(schema.ptr(), "arrow_schema"));
    if (!fields) throw nb::python_error();
    if (nb::isinstance<nb::bytes>(file_)) {
      const std::string path = nb::cast<nb::bytes>(file_).c_str();
      with_files([&](WithoutGil&) { source_ = std::make_unique<LocalFile>(path, size); });
    } else {
      source_.reset(remote_ = new PythonSource(file_, false));
    }
    group_.emplace(*source_, *fields, leaves);
  }

  void fill(size_t rows, size_t slack) {
    with_files([&](WithoutGil& without_gil) {
      released = &without_gil;
      if (remote_) remote_->released = released;
      group_->fill(rows, slack);
    });
  }

  ParquetRows take(size_t rows) {
    const WithoutGil without_gil;
    return {group_->take(rows)};
  }

 private:
  nb::object file_;
  std::vector<nb::object> functions_;
  std::unique_ptr<ByteSource> source_;
  PythonSource* remote_ = nullptr;
  std::optional<GroupReader> group_;
};

Numpy<int64_t> chunk_facts(nb::handle footer) {
  Array<int64_t> facts;
  for (const ChunkFacts& chunk : read_chunk_facts(Borrowed(footer).view())) {
    for (const int64_t fact : {chunk.codec, chunk.encodings, chunk.nulls, chunk.entries, chunk.full_size,
                               chunk.stored_size, chunk.data_start, chunk.dictionary_start, chunk.type,
                               chunk.sized_strings, chunk.repetition_histogram, chunk.definition_histogram,
                               chunk.shortest_bound, chunk.shortest_filled_bound})
      facts.push(fact);
  }
  return to_numpy(facts);
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("parquet", "Decodes the common pages of Parquet into Arrow arrays.");
  nb::exception<Unhandled>(module, "Unhandled");
  module.def("chunk_facts", chunk_facts, "footer"_a, "The fields of ChunkFacts for each column chunk in turn.");
  nb::class_<PageCodec>(module, "PageCodec")
      .def_static("snappy",
                  [] {
                    return PageCodec{snappy_decompress, {}};
                  })
      .def_static("zstd_at", zstd_at, "address"_a, "Takes the address of ZSTD_decompress.")
      .def_static("calling", calling, "function"_a,
                  "Takes a function of a page and its full size, and calls it with the GIL.");
  nb::class_<ParquetRows>(module, "ParquetRows")
      .def("__len__", [](const ParquetRows& rows) { return rows.array->length; })
      .def("capsule", &ParquetRows::capsule, "An Arrow struct array that shares their memory.");
  nb::class_<ParquetReader>(module, "ParquetReader")
      .def(nb::init<nb::object, int64_t, nb::handle, const std::vector<LeafRequest>&, uintptr_t>(), "file"_a, "size"_a,
           "schema"_a, "leaves"_a, "crc32"_a,
           "Takes a local path or a `read_into`, the capsule of an Arrow schema, and the address of zlib's crc32.")
      .def("fill", &ParquetReader::fill, "rows"_a, "slack"_a,
           "Decodes up to so many rows. Several threads can share this for a local file.")
      .def("take", &ParquetReader::take, "rows"_a);
});

}  // namespace
}  // namespace headrace::parquet
