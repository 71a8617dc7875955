#include "datarecord/decoder.h"

#include <cmath>
#include <map>

namespace headrace::datarecord {
namespace {

constexpr size_t kMostUnknownIds = 64;

bool holds_floats(Element type) { return type == Element::kFloat32 || type == Element::kFloat64; }

// Whether the stored bytes are already those of the column.
bool is_verbatim(const Values& values, Number type) {
  if (values.big_endian) return false;
  switch (values.type) {
    case Element::kFloat32: return type == Number::kFloat32;
    case Element::kFloat64: return type == Number::kFloat64;
    case Element::kInt32: return type == Number::kInt32;
    case Element::kInt64: return type == Number::kInt64;
    case Element::kUint8: return type == Number::kUint8;
    default: return false;
  }
}

}  // namespace

Decoder::Decoder(std::vector<Field> fields, bool watch, size_t max_depth)
    : fields_(std::move(fields)), watch_(watch), max_depth_(max_depth) {
  std::map<int64_t, std::vector<Use>> by_id;
  for (uint32_t field = 0; field < fields_.size(); ++field) {
    const std::vector<Selector>& selectors = fields_[field].selectors;
    for (uint32_t i = 0; i < selectors.size(); ++i) by_id[selectors[i].id].push_back({field, i, selectors[i].kinds});
  }
  std::vector<IdTable<Uses>::Entry> entries;
  for (const auto& [id, uses] : by_id) {
    const uint32_t first = static_cast<uint32_t>(uses_.size());
    uses_.insert(uses_.end(), uses.begin(), uses.end());
    entries.push_back({id, {first, static_cast<uint32_t>(uses_.size())}});
  }
  uses_of_ = IdTable<Uses>(entries);
}

// One call of `decode`. A walk over the record notes where each field's value lies, and then the fields are filled.
class DecoderRun {
 public:
  DecoderRun(const Decoder& decoder, size_t rows, uint8_t* const* columns)
      : decoder_(decoder), rows_(rows), lanes_(decoder.fields_.size()) {
    const std::vector<Field>& fields = decoder.fields_;
    result_.lists.resize(std::count_if(fields.begin(), fields.end(), [](const Field& f) { return f.column < 0; }));
    List* list = result_.lists.data();
    for (size_t index = 0; index < fields.size(); ++index) {
      const Field& field = fields[index];
      Lane& lane = lanes_[index];
      if (field.column < 0) {
        lane.list = list++;
        lane.list->present.room(rows);
        lane.list->offsets.room(rows + 1);
        lane.list->offsets.push(0);
        if (field.is_bytes) lane.list->value_offsets.push(0);
        continue;
      }
      lane.base = columns[field.column] + field.offset;
      lane.stride = field.stride;
      if (field.count != 1) continue;
      if (field.type == Number::kInt64) lane.direct = kDiscrete;
      if (field.type == Number::kFloat32) lane.direct = kContinuous;
    }
  }

  __attribute__((flatten)) Decoded run(const View* records, bool all_faults) {
    for (row_ = 0; row_ < rows_; ++row_) {
      prefetch_ahead(records, row_, rows_);
      if (HR_UNLIKELY(!decode_record(records[row_]))) {
        result_.faults.push_back(fault_);
        if (!all_faults) break;
      }
    }
    return std::move(result_);
  }

 private:
  struct Lane {
    View value;
    size_t stamp = 0;  // one more than the last row that had a value
    uint32_t selector = 0;
    Kind kind{};
    Kind direct{};  // the kind, if any, whose value needs no check to be stored
    uint8_t* base = nullptr;
    size_t stride = 0;
    List* list = nullptr;
  };

  bool decode_record(View record) {
    const size_t row = row_, stamp = row + 1;
    const auto uses_of = decoder_.uses_of_.reader();
    const Decoder::Use* const all_uses = decoder_.uses_.data();
    Lane* const lanes = lanes_.data();
    const Verdict verdict = for_each_feature(record, decoder_.max_depth_, [&](int64_t id, Kind kind, View value) {
      const auto& slot = *uses_of.slot(load<uint64_t>(value.begin - 8));
      const Decoder::Uses uses = slot.id == id ? slot.value : Decoder::Uses{};
      if (HR_UNLIKELY(decoder_.watch_ && uses.first == uses.stop)) note_unknown(id, kind, value);
      for (const Decoder::Use* use = all_uses + uses.first; use < all_uses + uses.stop; ++use) {
        Lane& lane = lanes[use->field];
        if (!(use->kinds >> kind & 1) || (lane.stamp == stamp && lane.selector < use->selector)) continue;
        lane.value = value;
        lane.stamp = stamp;
        lane.selector = use->selector;
        lane.kind = kind;
      }
    });
    if (verdict != Verdict::kSound) return fault_ = fault_of(verdict, row), false;

    for (int index = 0, count = static_cast<int>(lanes_.size()); index < count; ++index) {
      const Lane& lane = lanes[index];
      if (HR_LIKELY(lane.stamp == stamp && lane.kind == lane.direct)) {
        uint8_t* const to = lane.base + row * lane.stride;
        if (lane.kind == kDiscrete) {
          store(to, thrift::load_i64(lane.value.begin));
          continue;
        }
        if (const double number = thrift::load_double(lane.value.begin); !std::isnan(number)) {
          store(to, static_cast<float>(number));
          continue;
        }
      }
      if (!fill(index)) return false;
    }
    return true;
  }

  bool fail(FaultKind kind, int field, int64_t found = 0) {
    fault_ = {kind, row_, field, found};
    return false;
  }

  static bool is_nan(Kind kind, View value) {
    return kind == kContinuous && std::isnan(thrift::load_double(value.begin));
  }

  __attribute__((noinline)) bool fill(int index) {
    const Field& field = decoder_.fields_[index];
    const Lane& lane = lanes_[index];
    const bool may_be_absent = lane.list || field.fallback;
    const bool present = lane.stamp == row_ + 1 && !(may_be_absent && is_nan(lane.kind, lane.value));
    Values values;
    if (present && !select(index, values)) return false;
    size_t count = 0;
    if (lane.list) {
      if (present && !append(index, values, *lane.list, count)) return false;
      lane.list->offsets.push(lane.list->offsets.back() + static_cast<int64_t>(count));
      lane.list->present.push(present);
      return true;
    }
    uint8_t* const to = lane.base + row_ * lane.stride;
    if (!present) {
      if (!field.fallback) return fail(FaultKind::kMissing, index);
      std::memcpy(to, field.fallback->data(), field.fallback->size());
      return true;
    }
    count = values.count;
    if (values.paired) for_each_number(values, [&](auto number) { count -= std::isnan(number); });
    if (count != field.count) return fail(FaultKind::kWrongCount, index, static_cast<int64_t>(count));
    return store_numbers(index, values, to, count);
  }

  // The part of the feature that the field reads, if the field can hold it.
  bool select(int index, Values& values) {
    const Field& field = decoder_.fields_[index];
    const Lane& lane = lanes_[index];
    Feature feature;
    if (!open_feature(lane.kind, lane.value, feature)) return fail(FaultKind::kBadTensor, index);
    const Part part = field.selectors[lane.selector].part;
    values = part == Part::kShape ? feature.shape : part == Part::kIndices ? feature.indices : feature.values;
    if (part == Part::kShape && values.count == 0 && lane.kind != kSparseTensor) {
      flat_size_ = static_cast<int64_t>(feature.values.count);
      values = {Element::kInt64, false, false, 1, reinterpret_cast<const uint8_t*>(&flat_size_)};
    }
    if (values.paired && field.is_bytes) values.type = Element::kBytes;
    const bool fits = field.is_bytes || values.type == Element::kBytes
                          ? field.is_bytes && values.type == Element::kBytes
                      : holds_floats(values.type) ? is_float(field.type)
                                                  : !is_float(field.type) || field.takes_integers;
    return fits || fail(FaultKind::kWrongType, index, static_cast<int64_t>(values.type));
  }

  bool append(int index, const Values& values, List& list, size_t& count) {
    if (values.type != Element::kBytes) {
      const size_t width = size_of(decoder_.fields_[index].type);
      if (!store_numbers(index, values, list.values.room(values.count * width), count)) return false;
      list.values.advance(count * width);
      return true;
    }
    for_each_string(values, [&](View text) {
      if (values.paired && std::isnan(thrift::load_double(text.end))) return;
      std::memcpy(list.values.room(text.size()), text.begin, text.size());
      list.values.advance(text.size());
      list.value_offsets.push(static_cast<int64_t>(list.values.size()));
      ++count;
    });
    return true;
  }

  bool store_numbers(int index, const Values& values, uint8_t* to, size_t& count) {
    const Number type = decoder_.fields_[index].type;
    count = values.count;
    if (is_verbatim(values, type)) {
      std::copy_n(values.data, count * width_of(values.type), to);
    } else if (holds_floats(values.type)) {
      count = 0;
      for_each_number(values, [&](auto number) {
        if (values.paired && std::isnan(number)) return;
        if (type == Number::kFloat64) {
          store(to + 8 * count++, static_cast<double>(number));
        } else {
          store(to + 4 * count++, static_cast<float>(number));
        }
      });
    } else {
      int64_t* const integers = scratch_.room(count);
      int64_t* next = integers;
      for_each_number(values, [&](auto number) { *next++ = static_cast<int64_t>(number); });
      if (const int64_t* misfit = store_integers(integers, count, type, to)) {
        return fail(FaultKind::kInexact, index, *misfit);
      }
    }
    return true;
  }

  __attribute__((noinline)) void note_unknown(int64_t id, Kind kind, View value) {
    std::vector<int64_t>& ids = result_.unknown_ids;
    if (ids.size() >= kMostUnknownIds || is_nan(kind, value)) return;
    if (std::find(ids.begin(), ids.end(), id) == ids.end()) ids.push_back(id);
  }

  const Decoder& decoder_;
  const size_t rows_;
  std::vector<Lane> lanes_;  // by field
  Array<int64_t> scratch_;
  int64_t flat_size_ = 0;  // the shape of a tensor that states none
  size_t row_ = 0;
  Fault fault_{};
  Decoded result_;
};

Decoded Decoder::decode(const View* records, size_t count, uint8_t* const* columns, bool all_faults) const {
  return DecoderRun(*this, count, columns).run(records, all_faults);
}

}  // namespace headrace::datarecord
