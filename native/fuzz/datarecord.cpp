// Thrift and DataRecords: the decoder, the hashed decoder and the survey agree on which records are sound, and
// encoding undoes decoding.
#include "datarecord/decoder.h"
#include "datarecord/encoder.h"
#include "datarecord/hashed.h"
#include "datarecord/survey.h"
#include "support.h"

namespace headrace::fuzz {
namespace {

using namespace datarecord;
using namespace thrift;

constexpr size_t kMaxDepth = 6;
constexpr int64_t kIds = 12;  // id k is usually of Kind k

string byte(size_t value) { return string(1, static_cast<char>(value)); }
string count_of(size_t count) { return big_endian(static_cast<int32_t>(count)); }
string text(const string& body) { return count_of(body.size()) + body; }
string field(size_t type, size_t id, const string& value) { return byte(type) + byte(0) + byte(id) + value; }
string as_struct(size_t id, const string& fields) { return field(kStruct, id, fields + byte(kStop)); }

string make_value(Choices& choose, size_t type, size_t depth);

string make_list(Choices& choose, size_t type, size_t count, size_t depth = 0) {
  return byte(type) + count_of(count) + choose.times(count, [&] { return make_value(choose, type, depth); });
}

size_t any_type(Choices& choose) {
  return choose.among({kBool, kByte, kDouble, kI16, kI32, kI64, thrift::kString, kStruct, kMap, kSet, kList, kUuid});
}

string make_value(Choices& choose, size_t type, size_t depth) {
  if (type == kI64) return big_endian(choose.integer());
  if (type == kDouble && choose.one_in(8)) return big_endian(double{NAN});
  if (has_fixed_size(static_cast<uint8_t>(type))) return choose.exactly(least_size(static_cast<uint8_t>(type)));
  if (type == thrift::kString) return text(choose.one_in(8) ? "é€𝄞#" + choose.bytes(20) : choose.bytes(6));
  const size_t count = depth > kMaxDepth ? 0 : choose.upto(2), inner = any_type(choose), second = any_type(choose);
  const auto nested = [&](size_t each) { return make_value(choose, each, depth + 1); };
  if (type == kStruct) return choose.times(count, [&] { return field(inner, 20, nested(inner)); }) + byte(kStop);
  if (type != kMap) return make_list(choose, inner, count, depth + 1);
  return byte(inner) + byte(second) + count_of(count) +
         choose.times(count, [&] { return nested(inner) + nested(second); });
}

string make_shape(Choices& choose, size_t id, size_t size) {
  const string sizes = byte(kI64) + count_of(2) + big_endian(int64_t{1}) + big_endian(uint64_t{size});
  return field(kList, id, choose.one_in(4) ? make_list(choose, kI64, choose.upto(3)) : sizes);
}

string make_tensor(Choices& choose, size_t size) {
  constexpr Type kListed[] = {thrift::kString, kI32, kI64, kDouble, kDouble, kBool, thrift::kString};
  if (const size_t variant = choose.upto(7)) {
    const string values = field(kList, 1, make_list(choose, kListed[variant - 1], size));
    return as_struct(variant + 1, values + make_shape(choose, 2, size)) + byte(kStop);
  }
  const size_t type = choose.upto(7);
  const string content = choose.times(size, [&] {
    return Element(type) == Element::kBytes ? text(choose.bytes(3)) : choose.exactly(width_of(Element(type)));
  });
  const string fields = field(kI32, 1, count_of(type)) + field(thrift::kString, 2, text(content));
  return as_struct(1, fields + make_shape(choose, 3, size)) + byte(kStop);
}

string make_feature(Choices& choose, size_t kind) {
  if (kind == kBinary) return "";
  if (kind < kSparseBinary || kind == kBlob) return make_value(choose, kValueTypes[kind], 0);
  const size_t size = choose.upto(3);
  if (kind == kSparseBinary) return make_list(choose, thrift::kString, size);
  if (kind == kTensor) return make_tensor(choose, size);
  if (kind == kSparseContinuous) {
    const auto pair = [&] { return make_value(choose, thrift::kString, 0) + make_value(choose, kDouble, 0); };
    return byte(thrift::kString) + byte(kDouble) + count_of(size) + choose.times(size, pair);
  }
  string fields = make_shape(choose, 1, 9);
  fields += as_struct(2, field(kList, 1, make_list(choose, kI64, 2 * size)));
  return as_struct(1, fields + field(kStruct, 3, make_tensor(choose, size))) + byte(kStop);
}

string make_record(Choices& choose) {
  if (choose.one_in(64)) return choose.bytes(255);
  const string fields = choose.times(choose.upto(5), [&] {
    const size_t kind = 1 + choose.upto(kSparseTensor), count = choose.among({1, 0, 2, 9});
    if (kind > kSparseTensor) {
      const size_t type = any_type(choose);
      return field(type, kind, make_value(choose, type, 0));
    }
    const string entries = choose.times(count, [&] {
      const string id = big_endian(uint64_t{choose.one_in(4) ? choose.upto(kIds) : kind});
      return id + make_feature(choose, kind);
    });
    const string types = byte(kI64) + (kind == kBinary ? "" : byte(kValueTypes[kind]));
    return field(kind == kBinary ? kSet : kMap, kind, types + count_of(count) + entries);
  });
  return choose.damaged(fields + byte(kStop), 8);
}

Field make_field(Choices& choose, int& columns) {
  Field made;
  for (size_t left = 1 + choose.one_in(4); left; --left) {
    const int64_t id = static_cast<int64_t>(choose.upto(kIds));
    made.selectors.push_back({id, choose.one_in(4) ? 1u << id : ~0u, Part(choose.one_in(4) ? choose.upto(2) : 0)});
  }
  made.is_bytes = choose.one_in(3);
  made.type = Number(choose.upto(choose.one_in(4) ? 12 : 2));
  made.takes_integers = choose.one_in(2);
  if (made.is_bytes || choose.one_in(2)) return made;
  made.column = columns++;
  made.count = choose.among({1, 1, 2, 0});
  made.offset = 8 * choose.one_in(4);
  made.stride = made.offset + made.count * size_of(made.type);
  if (!choose.one_in(8)) made.fallback = string(made.count * size_of(made.type), '\1');
  return made;
}

std::vector<size_t> unsound(std::vector<Fault> faults) {
  const auto is_sound = [](const Fault& fault) { return fault.kind > FaultKind::kTooDeep; };
  faults.erase(std::remove_if(faults.begin(), faults.end(), is_sound), faults.end());
  return rows_of(faults);
}

// Returns the rows that are not DataRecords.
std::vector<size_t> check_decoder(const std::vector<Field>& fields, const std::vector<View>& records) {
  const DenseColumns columns(fields, records.size());
  const Decoded decoded =
      Decoder(fields, true, kMaxDepth).decode(records.data(), records.size(), columns.pointers.data(), true);
  for (const List& list : decoded.lists) CHECK(!decoded.faults.empty() || list.offsets.size() == records.size() + 1);
  const auto is_malformed = [](const Fault& fault) { return fault.kind == FaultKind::kMalformed; };
  const int64_t foreign = survey(records.data(), records.size(), true, kMaxDepth).foreign;
  CHECK(foreign == std::count_if(decoded.faults.begin(), decoded.faults.end(), is_malformed));
  return unsound(decoded.faults);
}

void check_hashed(bool mix_sparse_names, const std::vector<View>& records, const std::vector<size_t>& bad) {
  HashedOptions options{{}, {10, 11}, {0}, (1 << 22) - 1, mix_sparse_names, 0, kMaxDepth};
  for (int64_t id = 1; id < 10; ++id) options.keep.emplace_back(id, id);
  const Hashed hashed = HashedDecoder(options).decode(records.data(), records.size(), true);
  const std::vector<size_t> refused = rows_of(hashed.faults), found = unsound(hashed.faults);
  CHECK(std::includes(refused.begin(), refused.end(), bad.begin(), bad.end()));
  CHECK(std::includes(bad.begin(), bad.end(), found.begin(), found.end()));
  if (!refused.empty()) return;
  CHECK(hashed.offsets.size() == records.size() + 1 && hashed.labels.size() == 2 * records.size());
  CHECK(static_cast<size_t>(hashed.offsets.back()) == hashed.keys.size() && hashed.keys.size() == hashed.values.size());

  // A record's second coming takes the quick way for repeated ids.
  for (const View record : records) {
    const View twice[] = {record, record};
    const Hashed both = HashedDecoder(options).decode(twice, 2, true);
    const size_t half = both.keys.size() / 2;
    CHECK(both.faults.empty() && both.offsets[1] * 2 == both.offsets[2]);
    CHECK(std::equal(both.keys.data(), both.keys.data() + half, both.keys.data() + half));
  }
}

// Of the kinds that one list describes.
void check_round_trip(const std::vector<View>& records) {
  constexpr std::pair<Kind, Element> kKinds[] = {{kContinuous, Element::kFloat64},
                                                 {kDiscrete, Element::kInt64},
                                                 {kSparseBinary, Element::kBytes},
                                                 {kBlob, Element::kBytes}};
  std::vector<Field> fields;
  for (const auto& [kind, element] : kKinds) {
    const Number type = element == Element::kFloat64 ? Number::kFloat64 : Number::kInt64;
    fields.push_back({{{kind, 1u << kind}}, element == Element::kBytes, false, type});
  }
  const Decoder decoder(fields, false, kMaxDepth);
  const Decoded decoded = decoder.decode(records.data(), records.size(), nullptr, true);
  CHECK(decoded.faults.empty());
  std::vector<Column> columns;
  for (const List& list : decoded.lists) {
    const auto [kind, element] = kKinds[columns.size()];
    const Lists values{element,
                       view_of(list.values),
                       {list.value_offsets.data(), list.value_offsets.size()},
                       {list.offsets.data(), list.offsets.size()}};
    columns.push_back({kind, kind, view_of(list.present), values});
  }
  Array<uint8_t> data;
  Array<int64_t> ends;
  ends.push(0);
  encode(columns, records.size(), data, ends);
  const Decoded again = decoder.decode(cut(data, ends).data(), records.size(), nullptr, true);
  CHECK(again.faults.empty());
  for (size_t index = 0; index < columns.size(); ++index) CHECK(same_lists(decoded.lists[index], again.lists[index]));
}

void run(Choices& choose) {
  std::vector<Field> fields;
  int columns = 0;
  for (size_t left = choose.upto(4); left; --left) fields.push_back(make_field(choose, columns));
  const bool mix_sparse_names = choose.one_in(2);
  Held records;
  for (size_t left = choose.among({1, 2, 5}); left; --left) records.add(make_record(choose));

  const std::vector<size_t> bad = check_decoder(fields, records.views);
  check_hashed(mix_sparse_names, records.views, bad);
  check_round_trip(without(records.views, bad));
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
