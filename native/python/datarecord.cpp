#include <deque>

#include "columns.h"
#include "datarecord/decoder.h"
#include "datarecord/encoder.h"
#include "datarecord/feature_id.h"
#include "datarecord/hashed.h"
#include "datarecord/survey.h"
#include "support.h"

namespace headrace::datarecord {
namespace {

nb::list to_list(const std::vector<Fault>& faults) {
  nb::list result;
  for (const Fault& each : faults) {
    result.append(nb::make_tuple(each.kind, each.row, each.field, each.found));
  }
  return result;
}

Field to_field(nb::handle described) {
  Field field;
  for (nb::handle each : nb::cast<nb::list>(described[0])) {
    field.selectors.push_back({nb::cast<int64_t>(each[0]), nb::cast<unsigned>(each[1]), nb::cast<Part>(each[2])});
  }
  field.is_bytes = nb::cast<bool>(described[1]);
  field.takes_integers = nb::cast<bool>(described[2]);
  field.type = nb::cast<Number>(described[3]);
  field.column = nb::cast<int>(described[4]);
  field.count = nb::cast<size_t>(described[5]);
  field.offset = nb::cast<size_t>(described[6]);
  field.stride = nb::cast<uint32_t>(described[7]);
  if (!described[8].is_none()) field.fallback = std::string(Borrowed(described[8]).view().text());
  const size_t size = field.count * size_of(field.type);
  const bool fits = field.offset + size <= field.stride && (!field.fallback || field.fallback->size() == size);
  if (field.column >= 0 && (field.is_bytes || !fits)) throw nb::value_error("a field does not fit its column");
  return field;
}

nb::tuple decode(const Decoder& decoder, nb::list chunks, nb::handle refs_object, nb::handle dense_object,
                 nb::handle starts_object, bool all_faults) {
  const std::vector<const Records*> borrowed = borrow_records(chunks);
  const Borrowed refs(refs_object), dense(dense_object, true), starts(starts_object);
  const size_t count = refs.size<int64_t>();
  Decoded decoded;
  {
    const WithoutGil released;
    const std::vector<uint8_t*> columns = locate_columns(decoder.fields(), dense, starts, count);
    decoded = decoder.decode(resolve(borrowed, refs.data<int64_t>(), count).data(), count, columns.data(), all_faults);
  }
  nb::list lists, unknown;
  for (List& list : decoded.lists) {
    const nb::object ends = list.value_offsets.size() ? nb::cast(to_numpy(list.value_offsets)) : nb::none();
    lists.append(
        nb::make_tuple(to_numpy(list.values), ends, to_numpy(list.offsets), nb::none(), to_numpy(list.present)));
  }
  for (const int64_t id : decoded.unknown_ids) unknown.append(nb::bytes(std::to_string(id).c_str()));
  return nb::make_tuple(lists, to_list(decoded.faults), unknown);
}

void make_hashed(HashedDecoder* self, nb::dict keep, nb::list labels, nb::list weights, int64_t key_mask,
                 bool mix_sparse_names, float default_label, size_t max_depth) {
  HashedOptions options{{}, {}, {}, key_mask, mix_sparse_names, default_label, max_depth};
  for (const auto& [id, code] : keep) options.keep.emplace_back(nb::cast<int64_t>(id), nb::cast<int64_t>(code));
  for (nb::handle id : labels) options.labels.push_back(nb::cast<int64_t>(id));
  for (nb::handle id : weights) options.weights.push_back(nb::cast<int64_t>(id));
  new (self) HashedDecoder(std::move(options));
}

nb::tuple decode_hashed(const HashedDecoder& decoder, nb::list chunks, nb::handle refs_object, bool all_faults) {
  const std::vector<const Records*> borrowed = borrow_records(chunks);
  const Borrowed refs(refs_object);
  Hashed hashed;
  {
    const WithoutGil released;
    const Array<View> records = resolve(borrowed, refs.data<int64_t>(), refs.size<int64_t>());
    hashed = decoder.decode(records.data(), records.size(), all_faults);
  }
  return nb::make_tuple(to_list(hashed.faults), to_numpy(hashed.offsets), to_numpy(hashed.labels),
                        to_numpy(hashed.weights),
                        nb::make_tuple(to_numpy(hashed.keys), to_numpy(hashed.values), to_numpy(hashed.ids),
                                       to_numpy(hashed.codes), to_numpy(hashed.kinds)));
}

nb::tuple survey_records(const Records& records, bool ranges, size_t max_depth) {
  Survey found;
  {
    const WithoutGil released;
    Array<View> views;
    for (size_t row = 0; row < records.size(); ++row) views.push(records[row]);
    found = survey(views.data(), views.size(), ranges, max_depth);
  }
  nb::list features;
  for (const FeatureSurvey& each : found.features) {
    nb::list shape;
    for (const int64_t size : each.shape) shape.append(size);
    features.append(nb::make_tuple(each.id, static_cast<int>(each.kind), each.types, shape, each.records, each.shortest,
                                   each.longest, each.lowest_integer, each.highest_integer, each.lowest_float,
                                   each.highest_float));
  }
  return nb::make_tuple(features, found.foreign, found.first_foreign);
}

auto encode_columns(nb::list described, size_t rows) {
  std::deque<Borrowed> held;
  const auto view = [&](nb::handle object) { return object.is_none() ? View{} : held.emplace_back(object).view(); };
  const auto indices = [&](nb::handle object) {
    const View bytes = view(object);
    return Indices{reinterpret_cast<const int64_t*>(bytes.begin), bytes.size() / sizeof(int64_t)};
  };
  const auto lists = [&](nb::handle each) {
    return each.is_none() ? Lists{}
                          : Lists{nb::cast<Element>(each[0]), view(each[1]), indices(each[2]), indices(each[3])};
  };
  std::vector<Column> columns;
  for (nb::handle each : described) {
    columns.push_back({nb::cast<int64_t>(each[0]), nb::cast<Kind>(each[1]), view(each[2]), lists(each[3]),
                       lists(each[4]), lists(each[5])});
  }
  Array<uint8_t> data;
  Array<int64_t> offsets;
  {
    const WithoutGil released;
    offsets.push(0);
    encode(columns, rows, data, offsets);
  }
  return std::pair(to_numpy(data), to_numpy(offsets));
}

int64_t id_of(nb::handle name) {
  std::vector<uint16_t> scratch;
  int64_t id;
  if (!feature_id(Borrowed(name).view(), scratch, id)) throw nb::value_error("the name is not UTF-8");
  return id;
}

const Bindings bindings([](nb::module_& parent) {
  nb::module_ module = parent.def_submodule("datarecord", "Thrift DataRecords. Tuples follow native/datarecord.");
  nb::enum_<Kind>(module, "FeatureKind", nb::is_arithmetic())
      .value("BINARY", Kind::kBinary)
      .value("CONTINUOUS", Kind::kContinuous)
      .value("DISCRETE", Kind::kDiscrete)
      .value("STRING", Kind::kString)
      .value("SPARSE_BINARY", Kind::kSparseBinary)
      .value("SPARSE_CONTINUOUS", Kind::kSparseContinuous)
      .value("BLOB", Kind::kBlob)
      .value("TENSOR", Kind::kTensor)
      .value("SPARSE_TENSOR", Kind::kSparseTensor);
  nb::enum_<Element>(module, "Element", nb::is_arithmetic())
      .value("FLOAT32", Element::kFloat32)
      .value("FLOAT64", Element::kFloat64)
      .value("INT32", Element::kInt32)
      .value("INT64", Element::kInt64)
      .value("UINT8", Element::kUint8)
      .value("BYTES", Element::kBytes)
      .value("INT8", Element::kInt8)
      .value("BOOL", Element::kBool);
  nb::enum_<Part>(module, "TensorPart", nb::is_arithmetic())
      .value("VALUES", Part::kValues)
      .value("INDICES", Part::kIndices)
      .value("SHAPE", Part::kShape);
  nb::enum_<FaultKind>(module, "DataRecordFault", nb::is_arithmetic())
      .value("MALFORMED", FaultKind::kMalformed)
      .value("TOO_DEEP", FaultKind::kTooDeep)
      .value("BAD_NAME", FaultKind::kBadName)
      .value("BAD_TENSOR", FaultKind::kBadTensor)
      .value("MISSING", FaultKind::kMissing)
      .value("WRONG_TYPE", FaultKind::kWrongType)
      .value("WRONG_COUNT", FaultKind::kWrongCount)
      .value("INEXACT", FaultKind::kInexact);
  nb::class_<Decoder>(module, "Decoder")
      .def(
          "__init__",
          [](Decoder* self, nb::list described, bool watch, size_t max_depth) {
            std::vector<Field> fields;
            for (nb::handle each : described) fields.push_back(to_field(each));
            new (self) Decoder(std::move(fields), watch, max_depth);
          },
          "fields"_a, "watch"_a, "max_depth"_a)
      .def("decode", decode, "chunks"_a, "refs"_a, "dense"_a, "starts"_a, "all_faults"_a);
  nb::class_<HashedDecoder>(module, "HashedDecoder")
      .def("__init__", make_hashed, "keep"_a, "labels"_a, "weights"_a, "key_mask"_a, "mix_sparse_names"_a,
           "default_label"_a, "max_depth"_a)
      .def("decode", decode_hashed, "chunks"_a, "refs"_a, "all_faults"_a);
  module.def("survey", survey_records, "records"_a, "ranges"_a, "max_depth"_a);
  module.def("encode", encode_columns, "columns"_a, "rows"_a);
  module.def("feature_id", id_of, "name"_a);
});

}  // namespace
}  // namespace headrace::datarecord
