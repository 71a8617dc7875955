#include "datarecord/hashed.h"

#include <cmath>
#include <stdexcept>
#include <unordered_set>

#include "datarecord/pattern.h"

namespace headrace::datarecord {

HashedDecoder::HashedDecoder(HashedOptions options) : options_(std::move(options)) {
  std::unordered_set<int64_t> ids, used_codes;
  std::vector<Codes::Entry> codes;
  std::vector<IdTable<size_t>::Entry> targets;
  for (const auto& [id, code] : options_.keep) {
    codes.push_back({id, code});
    used_codes.insert(code);
  }
  while (used_codes.count(target_code_)) ++target_code_;
  for (const std::vector<int64_t>* group : {&options_.labels, &options_.weights}) {
    for (const int64_t id : *group) {
      codes.push_back({id, target_code_});
      targets.push_back({id, targets.size()});
    }
  }
  for (const Codes::Entry& entry : codes) {
    if (!ids.insert(entry.id).second) throw std::invalid_argument("a feature has two roles");
  }
  codes_ = Codes(codes);
  targets_ = IdTable<size_t>(targets);
}

// One call of `decode`.
template <class Ops>
class HashedRun {
 public:
  HashedRun(const HashedDecoder& decoder, size_t rows) : decoder_(decoder), options_(decoder.options_), rows_(rows) {
    out_.key_mask = options_.key_mask;
  }

  Hashed run(const View* records, bool all_faults) {
    const size_t labels = options_.labels.size(), weights = options_.weights.size();
    int64_t* const offsets = result_.offsets.room(rows_ + 1);
    std::fill_n(result_.labels.room(rows_ * labels), rows_ * labels, options_.default_label);
    std::fill_n(result_.weights.room(rows_ * weights), rows_ * weights, 0.f);
    offsets[0] = 0;
    size_t first_bytes = 0;
    for (size_t row = 0; row < std::min(rows_, kSampleRows); ++row) first_bytes += records[row].size();
    reserve(std::min(first_bytes / entry_size(kContinuous), size_t{1} << 16));
    for (size_t row = 0; row < rows_; row_ = ++row) {
      prefetch_ahead(records, row, rows_);
      bad_name_ = false;
      const Verdict verdict =
          for_each_field(records[row], options_.max_depth,
                         [&](Kind kind, size_t count, View& input) { return field(kind, count, input); });
      if (HR_UNLIKELY(verdict != Verdict::kSound || bad_name_)) {
        result_.faults.push_back(bad_name_ ? Fault{FaultKind::kBadName, row, -1, bad_id_} : fault_of(verdict, row));
        if (!all_faults) return std::move(result_);
      }
      offsets[row + 1] = static_cast<int64_t>(out_.size);
      // Size the columns from the first rows, rather than by doubling and copying all the way.
      if (row + 1 == kSampleRows) {
        reserve(std::min<size_t>(out_.size * (rows_ - kSampleRows) / kSampleRows * 9 / 8, size_t{8} << 20));
      }
    }
    result_.offsets.advance(rows_ + 1);
    result_.labels.advance(rows_ * labels);
    result_.weights.advance(rows_ * weights);
    for_each_column([&](auto& column, auto*&) { column.truncate(out_.size); });
    return std::move(result_);
  }

 private:
  static constexpr size_t kSampleRows = 32;

  template <class Visit>
  void for_each_column(Visit visit) {
    visit(result_.keys, out_.keys);
    visit(result_.ids, out_.ids);
    visit(result_.codes, out_.codes);
    visit(result_.values, out_.values);
    visit(result_.kinds, kinds_);
  }

  void reserve(size_t count) {
    if (HR_LIKELY(out_.size + count < capacity_)) return;
    capacity_ = std::max(out_.size + count + 1, 2 * capacity_);
    for_each_column([&](auto& column, auto*& data) {
      column.truncate(out_.size);
      column.room(capacity_ - out_.size);
      data = column.data();
    });
  }

  void mark_kinds(size_t from, Kind kind) {
    static_assert(kPadding >= 32);
    for (; from < out_.size; from += 32) std::memset(kinds_ + from, kind, 32);
  }

  Verdict field(Kind kind, size_t count, View& input) {
    if (kind <= kString) {
      reserve(count);
      const size_t first = out_.size;
      bool sound = true;
      switch (kind) {
        case kBinary: numbers(binary_, count, input); break;
        case kContinuous: numbers(continuous_, count, input); break;
        case kDiscrete: numbers(discrete_, count, input); break;
        default: sound = strings(count, input);
      }
      mark_kinds(first, kind);
      return sound ? Verdict::kSound : Verdict::kMalformed;
    }
    for (size_t i = 0; i < count; ++i) {
      int64_t id;
      if (!thrift::take_i64(input, id)) return Verdict::kMalformed;
      if (const int64_t* code = kind <= kSparseContinuous ? kept(id) : nullptr) {
        if (!(kind == kSparseBinary ? names<kSparseBinary>(id, *code, input)
                                    : names<kSparseContinuous>(id, *code, input))) {
          return Verdict::kMalformed;
        }
      } else if (const Verdict verdict = skip_value(input, kind, options_.max_depth); verdict != Verdict::kSound) {
        return verdict;
      }
    }
    return Verdict::kSound;
  }

  template <Kind kind>
  void numbers(Pattern<kind>& pattern, size_t count, View& input) {
    out_.size = pattern.add(Ops{}, input.begin, count, out_, [&](const uint8_t* entry) { set_target<kind>(entry); });
    input.begin += count * entry_size(kind);
  }

  template <Kind kind>
  void set_target(const uint8_t* entry) {
    const size_t target = *decoder_.targets_.find(thrift::load_i64(entry)), labels = options_.labels.size();
    const float value = value_at<kind>(entry);
    if (target < labels && kind != kDiscrete) {
      result_.labels[row_ * labels + target] = std::isnan(value) ? options_.default_label : value;
    } else if (kind == kContinuous) {
      result_.weights[row_ * options_.weights.size() + target - labels] = value;
    }
  }

  // The feature's code, if it gives entries.
  const int64_t* kept(int64_t id) const {
    const int64_t* const code = decoder_.codes_.find(id);
    return code && *code != decoder_.target_code_ ? code : nullptr;
  }

  bool strings(size_t count, View& input) {
    Entries out = out_;
    for (size_t i = 0; i < count; ++i) {
      int64_t id;
      View text;
      if (!thrift::take_i64(input, id) || !thrift::take_string(input, text)) return false;
      if (const int64_t* code = kept(id)) out.add(id, *code, mix_string(id, text), 1);
    }
    out_.size = out.size;
    return true;
  }

  template <Kind kind>
  bool names(int64_t id, int64_t code, View& input) {
    constexpr bool kPaired = kind == kSparseContinuous;
    size_t count;
    if (!take_name_count(input, kPaired, count)) return false;
    reserve(count);
    Entries out = out_;
    const bool mixed = !kPaired || options_.mix_sparse_names;
    const bool sound = take_names(input, kPaired, count, [&](View name) {
      const float value = kPaired ? static_cast<float>(thrift::load_double(name.end)) : 1;
      if (HR_LIKELY(!std::isnan(value))) out.add(id, code, mixed ? mix_string(id, name) : name_id(id, name), value);
    });
    mark_kinds(std::exchange(out_.size, out.size), kind);
    return sound;
  }

  int64_t name_id(int64_t feature, View name) {
    if (int64_t id; HR_LIKELY(plain_feature_id(name, id))) return id;
    int64_t id = 0;
    if (!feature_id(name, scratch_, id)) {
      bad_name_ = true;
      bad_id_ = feature;
    }
    return id;
  }

  const HashedDecoder& decoder_;
  const HashedOptions& options_;
  const size_t rows_;
  size_t row_ = 0;
  Entries out_;
  Pattern<kBinary> binary_{decoder_.codes_, decoder_.target_code_};
  Pattern<kContinuous> continuous_{decoder_.codes_, decoder_.target_code_};
  Pattern<kDiscrete> discrete_{decoder_.codes_, decoder_.target_code_};
  int8_t* kinds_ = nullptr;
  size_t capacity_ = 0;
  bool bad_name_ = false;
  int64_t bad_id_ = 0;
  std::vector<uint16_t> scratch_;
  Hashed result_;
};

Hashed HashedDecoder::decode(const View* records, size_t count, bool all_faults) const {
  return with_ops([&](auto ops) { return HashedRun<decltype(ops)>(*this, count).run(records, all_faults); });
}

}  // namespace headrace::datarecord
