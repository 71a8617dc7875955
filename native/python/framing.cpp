#include <algorithm>

#include "lines/lines.h"
#include "support.h"
#include "tar/member.h"
#include "tar/samples.h"

namespace headrace {
namespace {

template <class Split>
auto framed_by(Split split, nb::handle data_object, int32_t shard, int64_t position, int64_t stop, bool at_end) {
  const Borrowed data(data_object);
  const WithoutGil released;
  Framed framed = split(FrameInput{data.view(), shard, position, stop, at_end});
  return std::tuple(std::move(framed.records), std::move(framed.damage), framed.end, framed.done);
}

auto bound_split_lines(nb::handle data, int32_t shard, int64_t position, int64_t stop, bool at_end, uint8_t separator,
                       bool quoted) {
  const auto split = [&](const FrameInput& input) { return split_lines(input, {separator, quoted}); };
  return framed_by(split, data, shard, position, stop, at_end);
}

auto bound_split_samples(nb::handle data, int32_t shard, int64_t position, int64_t stop, bool at_end) {
  return framed_by(split_samples, data, shard, position, stop, at_end);
}

// Calls `use` with the records that the refs name, without the GIL.
template <class Use>
auto with_records(nb::list chunks, nb::handle refs_object, Use use) {
  const std::vector<const Records*> borrowed = borrow_records(chunks);
  const Borrowed refs(refs_object);
  const WithoutGil released;
  return use(resolve(borrowed, refs.data<int64_t>(), refs.size<int64_t>()));
}

Numpy<uint8_t> bound_join_lines(nb::list chunks, nb::handle refs, bool flatten) {
  auto joined = with_records(chunks, refs, [&](const Array<View>& lines) { return join_lines(lines, flatten); });
  return to_numpy(joined);
}

size_t longest_braced(nb::list chunks, nb::handle refs) {
  return with_records(chunks, refs, [](const Array<View>& lines) {
    size_t longest = 0;
    for (size_t row = 0; row < lines.size(); ++row) {
      const View line = lines[row];
      if (line.empty() || *line.begin != '{' || line.end[-1] != '}') return size_t{0};
      longest = std::max(longest, line.size());
    }
    return longest;
  });
}

auto bound_gather_fields(nb::list chunks, nb::handle refs, const std::vector<nb::bytes>& wanted) {
  std::vector<std::string> fields;
  for (const nb::bytes& field : wanted) fields.emplace_back(field.c_str(), field.size());
  TarFields found = with_records(chunks, refs, [&](const Array<View>& all) { return gather_fields(all, fields); });
  std::vector<std::tuple<Numpy<uint8_t>, Numpy<int64_t>, Numpy<uint8_t>>> columns;
  std::vector<nb::bytes> others;
  std::vector<std::pair<size_t, nb::bytes>> repeated;
  for (TarColumn& each : found.columns) {
    columns.emplace_back(to_numpy(each.values), to_numpy(each.offsets), to_numpy(each.present));
  }
  for (const std::string& name : found.others) others.emplace_back(name.data(), name.size());
  for (const auto& [row, name] : found.repeated) repeated.emplace_back(row, nb::bytes(name.data(), name.size()));
  return std::tuple(std::move(columns), std::move(others), std::move(repeated));
}

void bind_lines(nb::module_& module) {
  module.def("split_lines", bound_split_lines, "data"_a, "shard"_a, "position"_a, "stop"_a, "at_end"_a, "separator"_a,
             "quoted"_a,
             "Returns the records, each fault with its position, how far all is accounted for, and if that is all.");
  module.def("join_lines", bound_join_lines, "chunks"_a, "refs"_a, "flatten"_a = false);
  module.def("longest_braced", longest_braced, "chunks"_a, "refs"_a,
             "The size of the longest record, or 0 unless each starts with { and ends with }.");
  module.def("longest_plain_run", [](nb::handle object, uint8_t separator, size_t cells) {
    const Borrowed data(object);
    const WithoutGil released;
    return longest_plain_run(data.view(), separator, cells);
  });
  module.def("has_leading_zero", [](nb::handle object, uint8_t separator) {
    const Borrowed data(object);
    const WithoutGil released;
    return has_leading_zero(data.view(), separator);
  });
}

void bind_tar(nb::module_& module) {
  module.attr("LOOK_FURTHER_BACK") = kLookFurtherBack;
  module.attr("DOUBTFUL") = kDoubtful;
  module.def("is_tar_header", [](nb::handle object) {
    const Borrowed data(object);
    return data.size() >= kTarBlock && is_tar_header(data.data());
  });
  module.def("split_samples", bound_split_samples, "data"_a, "shard"_a, "position"_a, "stop"_a, "at_end"_a,
             "Returns the same as `split_lines`.");
  module.def("guess_sample", [](nb::handle object, int64_t position, int64_t start, int64_t stop) {
    const Borrowed data(object);
    const WithoutGil released;
    return guess_sample(data.view(), position, start, stop);
  });
  module.def("embeds_archive", [](nb::list chunks, nb::handle refs) {
    return with_records(chunks, refs, [](const Array<View>& samples) {
      return std::any_of(samples.data(), samples.data() + samples.size(), embeds_archive);
    });
  });
  module.def("gather_fields", bound_gather_fields, "chunks"_a, "refs"_a, "fields"_a,
             "Returns (values, offsets, present) for the keys and for each field, the names of other fields, and each\n"
             "row that has a field twice, with its name.");
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("framing", "The lines of text files, and the samples of tar files.");
  nb::enum_<FrameFault>(module, "FrameFault")
      .value("BAD_QUOTE", FrameFault::kBadQuote)
      .value("BAD_HEADER", FrameFault::kBadHeader)
      .value("TRUNCATED", FrameFault::kTruncated);
  bind_lines(module);
  bind_tar(module);
});

}  // namespace
}  // namespace headrace
