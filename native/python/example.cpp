#include "columns.h"
#include "example/decoder.h"
#include "example/survey.h"
#include "support.h"

namespace headrace {
namespace {

std::string to_string(nb::handle object) { return std::string(Borrowed(object).view().text()); }

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

Field to_field(nb::handle described) {
  Field field;
  field.key = to_string(described[0]);
  field.steps = nb::cast<bool>(described[1]);
  field.kind = nb::cast<Kind>(described[2]);
  field.takes_integers = nb::cast<bool>(described[3]);
  field.type = nb::cast<Number>(described[4]);
  field.column = nb::cast<int>(described[5]);
  field.count = nb::cast<size_t>(described[6]);
  field.offset = nb::cast<size_t>(described[7]);
  field.stride = nb::cast<uint32_t>(described[8]);
  if (!described[9].is_none()) field.fallback = to_string(described[9]);
  const size_t size = field.count * size_of(field.type);
  if (field.column >= 0 && (field.offset + size > field.stride || (field.fallback && field.fallback->size() != size))) {
    throw nb::value_error("a field does not fit its column");
  }
  return field;
}

nb::object optional_array(Array<int64_t>& array) { return array.size() ? nb::cast(to_numpy(array)) : nb::none(); }

nb::tuple decode(const ExampleDecoder& decoder, nb::list chunks, nb::handle refs_object, nb::handle dense_object,
                 nb::handle starts_object, bool all_faults) {
  const std::vector<const Records*> borrowed = borrow_records(chunks);
  const Borrowed refs(refs_object), dense(dense_object, true), starts(starts_object);
  const size_t count = refs.size<int64_t>();
  Decoded decoded;
  {
    const WithoutGil released;
    const std::vector<uint8_t*> columns = locate_columns(decoder.fields(), dense, starts, count);
    decoded = decoder.decode({borrowed, refs.data<int64_t>(), count}, columns.data(), all_faults);
  }
  nb::list lists, faults, unknown;
  for (List& list : decoded.lists) {
    lists.append(nb::make_tuple(to_numpy(list.values), optional_array(list.value_offsets), to_numpy(list.offsets),
                                optional_array(list.step_offsets), to_numpy(list.present)));
  }
  for (const Fault& fault : decoded.faults) {
    faults.append(nb::make_tuple(fault.kind, fault.row, fault.field, fault.found));
  }
  for (const std::string& key : decoded.unknown_keys) unknown.append(to_bytes(key));
  return nb::make_tuple(lists, faults, unknown);
}

nb::tuple survey(const Records& records, bool ranges) {
  Survey found;
  {
    const WithoutGil released;
    Array<View> views;
    for (size_t row = 0; row < records.size(); ++row) views.push(records[row]);
    found = survey_examples(views.data(), views.size(), ranges);
  }
  nb::list features;
  for (const FeatureSurvey& each : found.features) {
    features.append(nb::make_tuple(to_bytes(each.key), each.steps, each.kinds, each.records, each.shortest,
                                   each.longest, each.lowest_integer, each.highest_integer, each.lowest_float,
                                   each.highest_float));
  }
  return nb::make_tuple(features, found.foreign, found.first_foreign);
}

const Bindings bindings([](nb::module_& module) {
  nb::enum_<Kind>(module, "ListKind", nb::is_arithmetic())
      .value("NONE", Kind::kNone)
      .value("BYTES", Kind::kBytes)
      .value("FLOAT", Kind::kFloat)
      .value("INT64", Kind::kInt64);
  nb::enum_<FaultKind>(module, "ExampleFault", nb::is_arithmetic())
      .value("MALFORMED", FaultKind::kMalformed)
      .value("MISSING", FaultKind::kMissing)
      .value("WRONG_KIND", FaultKind::kWrongKind)
      .value("WRONG_COUNT", FaultKind::kWrongCount)
      .value("INEXACT", FaultKind::kInexact);
  nb::class_<ExampleDecoder>(module, "ExampleDecoder")
      .def(
          "__init__",
          [](ExampleDecoder* self, nb::list described, bool watch) {
            std::vector<Field> fields;
            for (nb::handle each : described) fields.push_back(to_field(each));
            new (self) ExampleDecoder(std::move(fields), watch);
          },
          "fields"_a, "watch"_a)
      .def("decode", decode, "chunks"_a, "refs"_a, "dense"_a, "starts"_a, "all_faults"_a,
           "Fills `dense`, and returns the lists, each (kind, row, field, found) of a fault, and unknown keys.");
  module.def("survey_examples", survey, "records"_a, "ranges"_a);
});

}  // namespace
}  // namespace headrace
