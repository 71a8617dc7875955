#include "example/survey.h"

#include <algorithm>
#include <unordered_map>

#include "core/memory.h"
#include "core/numbers.h"

namespace headrace {
namespace {

// Other messages can parse as Examples by accident, but their "keys" are then binary.
bool is_name(View key) {
  return std::none_of(key.begin, key.end, [](uint8_t byte) { return byte < 0x09; });
}

class Surveyor {
 public:
  explicit Surveyor(bool ranges) : ranges_(ranges) {}

  // A record counts only once all of it has parsed, so that a foreign one leaves no trace.
  bool add(View record) {
    entries_.clear();
    bool unknown_fields = false;
    while (!record.empty()) {
      uint8_t tag;
      View body;
      if (!take_top_field(record, tag, body)) return false;
      unknown_fields |= tag == 0;
      while (tag && !body.empty()) {
        Entry& entry = entries_.emplace_back();
        entry.steps = tag == kField2;
        if (!take_entry(body, entry.key, entry.value) || !measure(entry)) return false;
      }
    }
    if (unknown_fields && entries_.empty()) return false;
    order_.resize(std::max(order_.size(), entries_.size()), SIZE_MAX);
    for (size_t at = 0; at < entries_.size(); ++at) {
      if (!predicted(at) && !is_name(entries_[at].key)) return false;
    }
    ++stamp_;
    for (size_t at = entries_.size(); at--;) count(at);  // backwards, since the last entry of a key wins
    return true;
  }

  std::vector<FeatureSurvey> features;

 private:
  struct Entry {
    View key, value;
    bool steps;
    unsigned kinds = 0;
    int64_t shortest = INT64_MAX, longest = 0;
  };

  template <class Visit>
  static bool for_each_feature(const Entry& entry, Visit visit) {
    if (!entry.steps) return visit(entry.value);
    for (View rest = entry.value, feature; !rest.empty();) {
      if (!take_field(rest, kField1, feature) || !visit(feature)) return false;
    }
    return true;
  }

  static bool measure(Entry& entry) {
    return for_each_feature(entry, [&](View feature) {
      Kind kind;
      View list;
      int64_t length = 0;
      const bool whole = open_feature(feature, kind, list) && for_each_run(kind, list, [&](View run) {
                           length += kind == Kind::kBytes ? 1
                                     : kind == Kind::kFloat
                                         ? static_cast<int64_t>(run.size() / 4)
                                         : std::count_if(run.begin, run.end, [](uint8_t byte) { return byte < 0x80; });
                           return true;
                         });
      if (kind != Kind::kNone) entry.kinds |= 1u << static_cast<int>(kind);
      if (kind != Kind::kNone || entry.steps) {
        entry.shortest = std::min(entry.shortest, length);
        entry.longest = std::max(entry.longest, length);
      }
      return whole;
    });
  }

  bool predicted(size_t at) const {
    const size_t index = order_[at];
    return index != SIZE_MAX && features[index].steps == entries_[at].steps &&
           features[index].key == entries_[at].key.text();
  }

  void count(size_t at) {
    const Entry& entry = entries_[at];
    if (!predicted(at)) {
      const auto [known, added] = index_[entry.steps].emplace(entry.key.text(), features.size());
      if (added) {
        FeatureSurvey& feature = features.emplace_back();
        feature.key = entry.key.text();
        feature.steps = entry.steps;
        stamps_.push_back(0);
      }
      order_[at] = known->second;
    }
    if (std::exchange(stamps_[order_[at]], stamp_) == stamp_) return;
    FeatureSurvey& feature = features[order_[at]];
    feature.kinds |= entry.kinds;
    feature.records += entry.steps || entry.kinds;
    feature.shortest = std::min(feature.shortest, entry.shortest);
    feature.longest = std::max(feature.longest, entry.longest);
    if (ranges_) for_each_feature(entry, [&](View body) { return widen(feature, body); });
  }

  bool widen(FeatureSurvey& feature, View body) {
    const auto include = [&](int64_t value) {
      feature.lowest_integer = std::min(feature.lowest_integer, value);
      feature.highest_integer = std::max(feature.highest_integer, value);
    };
    Kind kind;
    View list;
    return open_feature(body, kind, list) && for_each_run(kind, list, [&](View run) {
             if (kind == Kind::kBytes) {
               include(static_cast<int64_t>(run.size()));
             } else if (kind == Kind::kInt64) {
               int64_t* const values = scratch_.room(run.size());
               std::for_each(values, values + std::max<ptrdiff_t>(unpack_varints(run, values), 0), include);
             } else {
               for (const uint8_t* at = run.begin; at < run.end; at += 4) {
                 feature.lowest_float = std::fmin(feature.lowest_float, load<float>(at));
                 feature.highest_float = std::fmax(feature.highest_float, load<float>(at));
               }
             }
             return true;
           });
  }

  const bool ranges_;
  std::vector<Entry> entries_;
  std::vector<size_t> order_;  // the feature that the last record had at each place
  std::unordered_map<std::string_view, size_t> index_[2];
  std::vector<size_t> stamps_;
  size_t stamp_ = 0;
  Array<int64_t> scratch_;
};

}  // namespace

Survey survey_examples(const View* records, size_t count, bool ranges) {
  Survey survey;
  Surveyor surveyor(ranges);
  for (size_t row = 0; row < count; ++row) {
    if (!surveyor.add(records[row]) && survey.foreign++ == 0) survey.first_foreign = static_cast<int64_t>(row);
  }
  survey.features = std::move(surveyor.features);
  return survey;
}

}  // namespace headrace
