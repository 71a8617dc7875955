#include <algorithm>
#include <numeric>
#include <optional>

#include "core/shuffle.h"
#include "support.h"

namespace headrace {
namespace {

const Bindings bindings([](nb::module_& module) {
  module.def("derive", derive, "key"_a, "value"_a);

  module.def(
      "shuffle",
      [](nb::handle values_object, uint64_t key, size_t group) {
        const Borrowed values(values_object, true);
        if (group == 0) throw nb::value_error("group must be positive");
        const WithoutGil released;
        const size_t count = values.size<int64_t>();
        for (size_t start = 0; start < count; start += group) {
          shuffle(values.data<int64_t>() + start, std::min(group, count - start), derive(key, start));
        }
      },
      "values"_a, "key"_a, "group"_a);

  module.def(
      "permute_indices",
      [](uint64_t start, uint64_t stop, uint64_t count, uint64_t key) {
        if (start > stop || stop > count) throw nb::value_error("indices out of range");
        Array<int64_t> permuted;
        auto* const indices = reinterpret_cast<uint64_t*>(permuted.room(stop - start));
        std::iota(indices, indices + (stop - start), start);
        permute_indices(indices, stop - start, count, key);
        permuted.advance(stop - start);
        return to_numpy(permuted);
      },
      "start"_a, "stop"_a, "count"_a, "key"_a);

  module.def(
      "derive_each",
      [](uint64_t key, nb::handle first_object, nb::handle second_object) {
        const Borrowed first(first_object), second(second_object);
        if (first.size() != second.size()) throw nb::value_error("lengths differ");
        Array<uint64_t> keys;
        {
          const WithoutGil released;
          keys.room(first.size<uint64_t>());
          for (size_t i = 0; i < first.size<uint64_t>(); ++i) {
            keys.push(derive(derive(key, first.data<uint64_t>()[i]), second.data<uint64_t>()[i]));
          }
        }
        return to_numpy(keys);
      },
      "key"_a, "first"_a, "second"_a);

  module.def(
      "expand_runs",
      [](nb::list runs) {
        std::vector<int64_t> bounds;
        size_t total = 0;
        for (nb::handle bound : runs) bounds.push_back(nb::cast<int64_t>(bound));
        for (size_t i = 1; i < bounds.size(); i += 2) {
          if (bounds[i] < 0) throw nb::value_error("a run has a negative length");
          total += static_cast<size_t>(bounds[i]);
        }
        Array<int64_t> values;
        {
          std::optional<WithoutGil> released;
          if (total >= size_t{1} << 15) released.emplace();
          int64_t* to = values.room(total);
          for (size_t i = 1; i < bounds.size(); i += 2) {
            for (int64_t value = bounds[i - 1], end = value + bounds[i]; value < end; ++value) *to++ = value;
          }
        }
        values.advance(total);
        return to_numpy(values);
      },
      "starts_and_counts"_a);
});

}  // namespace
}  // namespace headrace
