#include <algorithm>
#include <numeric>

#include "packing/plan.h"
#include "support.h"

namespace headrace {
namespace {

Numpy<int64_t> rows_by_best_fit(nb::handle lengths_object, int64_t capacity) {
  const Borrowed lengths(lengths_object);
  const size_t count = lengths.size<int64_t>();
  const int64_t* const first = lengths.data<int64_t>();
  if (std::any_of(first, first + count, [&](int64_t length) { return length < 1 || length > capacity; })) {
    throw nb::value_error("each length must be from 1 to the capacity");
  }
  Array<int64_t> rows;
  {
    const WithoutGil released;
    best_fit(first, count, capacity, rows.room(count));
    rows.advance(count);
  }
  return to_numpy(rows);
}

std::pair<Numpy<int32_t>, Numpy<int32_t>> segments_of(nb::handle pieces_object, nb::handle lengths_object,
                                                      size_t width) {
  const Borrowed pieces(pieces_object), lengths(lengths_object);
  const size_t rows = pieces.size<int64_t>();
  const int64_t* const first = pieces.data<int64_t>();
  if (std::any_of(first, first + rows, [](int64_t count) { return count < 0 || count >= INT32_MAX; }) ||
      std::accumulate(first, first + rows, size_t{0}) != lengths.size<int64_t>()) {
    throw nb::value_error("the rows' pieces must add up to the number of lengths");
  }
  Array<int32_t> segments, positions;
  {
    const WithoutGil released;
    number_segments(first, rows, lengths.data<int64_t>(), width, segments.room(rows * width),
                    positions.room(rows * width));
    segments.advance(rows * width);
    positions.advance(rows * width);
  }
  return {to_numpy(segments), to_numpy(positions)};
}

Numpy<int64_t> batch_ends(nb::handle lengths_object, nb::handle totals_object, size_t records, bool padded) {
  const Borrowed lengths(lengths_object), totals(totals_object);
  const Limits limits{totals.data<int64_t>(), totals.size<int64_t>(), records, padded};
  if (!limits.columns) throw nb::value_error("a budget needs a limit");
  const size_t count = lengths.size<int64_t>() / limits.columns;
  Array<int64_t> ends;
  ends.advance(cut_batches(lengths.data<int64_t>(), count, limits, ends.room(count)));
  return to_numpy(ends);
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("packing");
  module.def("best_fit", rows_by_best_fit, "lengths"_a, "capacity"_a);
  module.def("number_segments", segments_of, "pieces"_a, "lengths"_a, "width"_a);
  module.def("cut_batches", batch_ends, "lengths"_a, "totals"_a, "records"_a, "padded"_a);
});

}  // namespace
}  // namespace headrace
