#include "datarecord/wire.h"

namespace headrace::datarecord {
namespace {

constexpr uint8_t kTrue = 1;

// Calls `field(id, type)` for each field of a struct, which must consume its value.
template <class Field>
bool take_struct(View& input, Field field) {
  while (true) {
    uint8_t type;
    int id = 0;
    if (!thrift::take_field(input, type, id)) return false;
    if (type == thrift::kStop) return true;
    if (!field(id, type)) return false;
  }
}

// The depth was checked when the record was walked.
bool skip_unknown(View& input, uint8_t type) { return thrift::skip(input, type, SIZE_MAX) == Verdict::kSound; }

bool take_values(View& input, uint8_t field_type, Element type, Values& values) {
  const thrift::Type wire = type == Element::kBytes   ? thrift::kString
                            : type == Element::kInt32 ? thrift::kI32
                            : type == Element::kInt64 ? thrift::kI64
                            : type == Element::kBool  ? thrift::kBool
                                                      : thrift::kDouble;
  values = {type};
  View bytes;
  if (field_type != thrift::kList || !thrift::take_list(input, wire, values.count)) return false;
  values.data = input.begin;
  if (type != Element::kBytes) return thrift::take_bytes(input, values.count * width_of(type), bytes);
  for (size_t i = 0; i < values.count; ++i) {
    if (!thrift::take_string(input, bytes)) return false;
  }
  return true;
}

bool has_sound_sizes(const Values& shape, uint64_t& product) {
  bool sound = true, empty = false;
  product = 1;
  for (size_t i = 0; i < shape.count; ++i) {
    const int64_t size = thrift::load_i64(shape.data + 8 * i);
    sound &= size >= 0;
    empty |= size == 0;
    if (__builtin_mul_overflow(product, static_cast<uint64_t>(size), &product)) product = UINT64_MAX;
  }
  if (empty) product = 0;
  return sound;
}

bool fills_shape(const Feature& tensor) {
  uint64_t product;
  return tensor.shape.count == 0 || (has_sound_sizes(tensor.shape, product) && product == tensor.values.count);
}

bool take_list_tensor(View& input, Element type, Feature& tensor) {
  tensor.values = {type};
  return take_struct(input,
                     [&](int id, uint8_t field_type) {
                       if (id == 1) return take_values(input, field_type, type, tensor.values);
                       if (id == 2) return take_values(input, field_type, Element::kInt64, tensor.shape);
                       return skip_unknown(input, field_type);
                     }) &&
         fills_shape(tensor);
}

bool take_raw_tensor(View& input, Feature& tensor) {
  View dtype, content;
  const bool whole = take_struct(input, [&](int id, uint8_t type) {
    if (id == 1) return type == thrift::kI32 && thrift::take_bytes(input, 4, dtype);
    if (id == 2) return type == thrift::kString && thrift::take_string(input, content);
    return id == 3 ? take_values(input, type, Element::kInt64, tensor.shape) : skip_unknown(input, type);
  });
  if (!whole || dtype.empty() || static_cast<uint32_t>(thrift::load_i32(dtype.begin)) > uint32_t(Element::kBool)) {
    return false;
  }
  const Element type = static_cast<Element>(thrift::load_i32(dtype.begin));
  tensor.values = {type, false, false, content.size() / width_of(type), content.begin};
  if (type != Element::kBytes) return content.size() % width_of(type) == 0 && fills_shape(tensor);
  View text;
  for (tensor.values.count = 0; !content.empty(); ++tensor.values.count) {
    if (!thrift::take_string(content, text)) return false;
  }
  return fills_shape(tensor);
}

// A union: exactly one field, itself a struct.
template <class Variant>
bool take_union(View& input, Variant variant) {
  int fields = 0;
  return take_struct(input,
                     [&](int id, uint8_t type) { return !fields++ && type == thrift::kStruct && variant(id); }) &&
         fields == 1;
}

bool take_tensor(View& input, Feature& tensor) {
  constexpr Element kListed[] = {Element::kBytes,   Element::kInt32, Element::kInt64, Element::kFloat64,
                                 Element::kFloat64, Element::kBool,  Element::kBytes};
  return take_union(input, [&](int id) {
    return id == 1 ? take_raw_tensor(input, tensor)
                   : id >= 2 && id <= 8 && take_list_tensor(input, kListed[id - 2], tensor);
  });
}

bool take_coordinates(View& input, Feature& sparse) {
  unsigned seen = 0;
  const bool whole = take_struct(input, [&](int id, uint8_t type) {
    if (id < 1 || id > 3) return skip_unknown(input, type);
    seen |= 1u << id;
    if (id == 1) return take_values(input, type, Element::kInt64, sparse.shape);
    Feature inner;
    if (type != thrift::kStruct ||
        !(id == 2 ? take_list_tensor(input, Element::kInt64, inner) : take_tensor(input, inner))) {
      return false;
    }
    (id == 2 ? sparse.indices : sparse.values) = inner.values;
    return true;
  });
  uint64_t product;
  return whole && seen == 0b1110 && has_sound_sizes(sparse.shape, product) &&
         sparse.indices.count == sparse.shape.count * sparse.values.count;
}

}  // namespace

bool open_feature(Kind kind, View value, Feature& feature) {
  feature = {};
  Values& values = feature.values;
  switch (kind) {
    case kBinary: values = {Element::kBool, true, false, 1, &kTrue}; return true;
    case kContinuous: values = {Element::kFloat64, true, false, 1, value.begin}; return true;
    case kDiscrete: values = {Element::kInt64, true, false, 1, value.begin}; return true;
    case kString:
    case kBlob: values = {Element::kBytes, true, false, 1, value.begin}; return true;
    case kSparseBinary:
      values = {Element::kBytes, true, false, static_cast<size_t>(thrift::load_i32(value.begin + 1)), value.begin + 5};
      return true;
    case kSparseContinuous:
      values = {Element::kFloat64, true, true, static_cast<size_t>(thrift::load_i32(value.begin + 2)), value.begin + 6};
      return true;
    case kTensor: return take_tensor(value, feature);
    case kSparseTensor: return take_union(value, [&](int id) { return id == 1 && take_coordinates(value, feature); });
  }
  return false;
}

}  // namespace headrace::datarecord
