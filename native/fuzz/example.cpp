// Examples: the decoder's quick path agrees with its general one and with the survey, and encoding undoes decoding.
#include "example/decoder.h"
#include "example/encoder.h"
#include "example/survey.h"
#include "support.h"

namespace headrace::fuzz {
namespace {

// Their sizes lie around those at which the decoder changes its way of comparing keys.
const string kKeys[] = {"a", "b", "", "nine_long", string(22, 'k'), string(23, 'k'), string(33, 'k'), string(130, 'k')};
constexpr size_t kKeyCount = std::size(kKeys);

Kind usual_kind(size_t key) { return static_cast<Kind>(3 - key % 3); }

string make_feature(Choices& choose, size_t key) {
  const Kind kind = choose.one_in(16) ? static_cast<Kind>(choose.upto(3)) : usual_kind(key);
  if (kind == Kind::kNone) return "";
  const bool packed = kind != Kind::kBytes && !choose.one_in(8);
  const string values = choose.times(choose.one_in(4) ? choose.among({0, 2, 3, 20}) : 1, [&] {
    if (kind == Kind::kBytes) return delimited(1, choose.bytes(8));
    const string value = kind == Kind::kFloat ? choose.exactly(4) : varint(static_cast<uint64_t>(choose.integer()));
    return packed ? value : (kind == Kind::kFloat ? "\x0d" : "\x08") + value;
  });
  return delimited(static_cast<uint64_t>(kind), packed ? delimited(1, choose.damaged(values, 32)) : values);
}

string make_map(Choices& choose, bool steps) {
  size_t key = kKeyCount - 1;
  return choose.times(choose.upto(5), [&] {
    key = choose.one_in(4) ? choose.upto(kKeyCount - 1) : (key + 1) % kKeyCount;
    const string name = delimited(1, choose.one_in(32) ? choose.bytes(4) : kKeys[key]);
    const auto step = [&] { return delimited(1, make_feature(choose, key)); };
    const string value = delimited(2, steps ? choose.times(choose.upto(3), step) : make_feature(choose, key));
    return delimited(1, choose.one_in(16) ? value + name : name + value);
  });
}

string make_record(Choices& choose) {
  if (choose.one_in(64)) return choose.bytes(255);
  string record = delimited(1, make_map(choose, false));
  while (record.size() < 4096 && choose.one_in(3)) {
    const size_t field = choose.among({2, 2, 1, 3});
    record += delimited(field, make_map(choose, field == 2));
  }
  return choose.damaged(record, 8);
}

std::vector<Field> make_dense_fields(Choices& choose) {
  std::vector<Field> fields;
  for (size_t key = 0; key < kKeyCount; ++key) {
    if (usual_kind(key) == Kind::kBytes || choose.one_in(4)) continue;
    Field& field = fields.emplace_back();
    field.key = kKeys[key];
    field.kind = usual_kind(key);
    field.type = field.kind == Kind::kFloat ? Number::kFloat32 : Number::kInt64;
    if (choose.one_in(4))
      field.type = static_cast<Number>(field.kind == Kind::kFloat ? 1 + choose.upto(3) : choose.upto(12));
    field.takes_integers = field.kind == Kind::kFloat && choose.one_in(2);
    field.column = static_cast<int>(fields.size() - 1);
    field.count = choose.one_in(6) ? choose.among({2, 20}) : 1;
    field.offset = 8 * choose.one_in(4);
    field.stride = field.offset + field.count * size_of(field.type);
    if (!choose.one_in(8)) field.fallback = string(field.count * size_of(field.type), '\1');
  }
  return fields;
}

// A key that two fields read never takes the quick path.
void check_dense(const std::vector<Field>& fields, const std::vector<View>& records) {
  std::vector<Field> doubled = fields;
  for (Field field : fields) {
    field.column = static_cast<int>(doubled.size());
    doubled.push_back(field);
  }
  const DenseColumns quick(fields, records.size()), general(doubled, records.size());
  const auto faults = [&](const std::vector<Field>& wanted, const std::vector<uint8_t*>& columns) {
    return rows_of(ExampleDecoder(wanted, true).decode({records.data(), records.size()}, columns.data(), true).faults);
  };
  const std::vector<size_t> bad = faults(fields, quick.pointers);
  CHECK(bad == faults(doubled, general.pointers));
  for (size_t row = 0; row < records.size(); ++row) {
    if (std::count(bad.begin(), bad.end(), row)) continue;
    for (const Field& field : fields) {
      const size_t at = row * field.stride;
      CHECK(!std::memcmp(quick.pointers[field.column] + at, general.pointers[field.column] + at, field.stride));
    }
  }
}

const ExampleDecoder& list_decoder() {
  static const ExampleDecoder decoder = [] {
    std::vector<Field> fields(2 * kKeyCount);
    for (size_t index = 0; index < fields.size(); ++index) {
      fields[index].key = kKeys[index / 2];
      fields[index].steps = index % 2;
      fields[index].kind = usual_kind(index / 2);
      fields[index].type = fields[index].kind == Kind::kFloat ? Number::kFloat32 : Number::kInt64;
    }
    return ExampleDecoder(fields, true);
  }();
  return decoder;
}

Decoded decode_lists(const std::vector<View>& records) {
  return list_decoder().decode({records.data(), records.size()}, nullptr, true);
}

void check_survey(const Decoded& decoded, const std::vector<View>& records) {
  const Survey survey = survey_examples(records.data(), records.size(), true);
  if (survey.foreign) return;  // it also refuses faults in features that no field reads
  for (size_t index = 0; index < decoded.lists.size(); ++index) {
    const Field& field = list_decoder().fields()[index];
    const Array<uint8_t>& present = decoded.lists[index].present;
    int64_t surveyed = 0;
    for (const FeatureSurvey& each : survey.features) {
      if (each.key == field.key && each.steps == field.steps) surveyed += each.records;
    }
    CHECK(surveyed == std::count(present.data(), present.data() + present.size(), 1));
  }
}

void check_round_trip(const Decoded& decoded, size_t rows) {
  const auto offsets = [](const Array<int64_t>& array) { return Offsets{array.data(), array.size()}; };
  std::vector<ColumnToEncode> columns;
  for (const List& list : decoded.lists) {
    const Field& field = list_decoder().fields()[columns.size()];
    columns.push_back({view_of(field.key), field.kind, view_of(list.values), offsets(list.value_offsets),
                       offsets(list.offsets), 0, offsets(list.step_offsets), view_of(list.present)});
  }
  const Serialized encoded = encode_examples(columns, rows);
  const Decoded again = decode_lists(cut(encoded.data, encoded.offsets));
  CHECK(again.faults.empty());
  for (size_t index = 0; index < columns.size(); ++index) {
    const List &before = decoded.lists[index], &after = again.lists[index];
    CHECK(same_lists(before, after) && same(before.step_offsets, after.step_offsets));
  }
}

void run(Choices& choose) {
  const std::vector<Field> fields = make_dense_fields(choose);
  Held records;
  string record;
  const bool alike = choose.one_in(2);  // so that the passes that take records side by side are reached
  for (size_t left = choose.among({1, 2, 4, 34}); left; --left) {
    if (!alike || record.empty() || choose.one_in(8)) record = make_record(choose);
    records.add(record);
  }
  check_dense(fields, records.views);
  survey_examples(records.views.data(), records.views.size(), true);

  const std::vector<View> sound = without(records.views, rows_of(decode_lists(records.views).faults));
  const Decoded decoded = decode_lists(sound);
  CHECK(decoded.faults.empty());
  check_survey(decoded, sound);
  check_round_trip(decoded, sound.size());
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
