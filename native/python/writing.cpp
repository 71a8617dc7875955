#include <deque>

#include "example/encoder.h"
#include "support.h"

namespace headrace {
namespace {

// Keeps buffers borrowed for as long as it lives. None gives an empty view.
class Loans {
 public:
  View bytes(nb::handle object) { return object.is_none() ? View{} : held_.emplace_back(object).view(); }
  Offsets offsets(nb::handle object) {
    const View view = bytes(object);
    return {reinterpret_cast<const int64_t*>(view.begin), view.size() / sizeof(int64_t)};
  }

 private:
  std::deque<Borrowed> held_;
};

template <class Function>
auto serialize(Function function) {
  Serialized records;
  {
    const WithoutGil released;
    records = function();
  }
  return std::pair(to_numpy(records.data), to_numpy(records.offsets));
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("writing");
  module.def(
      "encode_examples",
      [](nb::list described, size_t rows) {
        Loans loans;
        std::vector<ColumnToEncode> columns;
        for (nb::handle each : described) {
          columns.push_back({loans.bytes(each[0]), nb::cast<Kind>(each[1]), loans.bytes(each[2]),
                             loans.offsets(each[3]), loans.offsets(each[4]), nb::cast<size_t>(each[5]),
                             loans.offsets(each[6]), loans.bytes(each[7])});
        }
        return serialize([&] { return encode_examples(columns, rows); });
      },
      "columns"_a, "rows"_a, "Each column follows ColumnToEncode in native/example/encoder.h.");
  module.def(
      "frame_tfrecords",
      [](nb::handle data_object, nb::handle offsets_object) {
        Loans loans;
        const View data = loans.bytes(data_object);
        const Offsets offsets = loans.offsets(offsets_object);
        return serialize([&] { return frame_tfrecords(data, offsets); });
      },
      "data"_a, "offsets"_a);
});

}  // namespace
}  // namespace headrace
