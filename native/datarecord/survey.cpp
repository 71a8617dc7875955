#include "datarecord/survey.h"

#include <type_traits>
#include <unordered_map>

namespace headrace::datarecord {
namespace {

void note_range(const Values& values, FeatureSurvey& seen) {
  const auto note = [&](auto number) {
    if constexpr (std::is_integral_v<decltype(number)>) {
      seen.lowest_integer = std::min(seen.lowest_integer, number);
      seen.highest_integer = std::max(seen.highest_integer, number);
    } else {
      seen.lowest_float = std::fmin(seen.lowest_float, number);
      seen.highest_float = std::fmax(seen.highest_float, number);
    }
  };
  if (values.type == Element::kBytes) {
    for_each_string(values, [&](View text) { note(static_cast<int64_t>(text.size())); });
  } else {
    for_each_number(values, note);
  }
}

void note_shape(const Feature& tensor, FeatureSurvey& seen) {
  std::vector<int64_t> shape;
  for (size_t i = 0; i < tensor.shape.count; ++i) shape.push_back(thrift::load_i64(tensor.shape.data + 8 * i));
  if (shape.empty()) shape.push_back(static_cast<int64_t>(tensor.values.count));
  if (seen.records == 0) seen.shape = shape;
  if (seen.shape.size() != shape.size()) seen.shape.clear();
  for (size_t i = 0; i < seen.shape.size(); ++i) {
    if (seen.shape[i] != shape[i]) seen.shape[i] = -1;
  }
}

void note(const Feature& feature, size_t row, bool ranges, FeatureSurvey& seen) {
  if (seen.kind == kTensor) note_shape(feature, seen);
  if (ranges) note_range(feature.values, seen);
  const int64_t count = static_cast<int64_t>(feature.values.count);
  seen.types |= 1u << static_cast<int>(feature.values.type);
  seen.shortest = std::min(seen.shortest, count);
  seen.longest = std::max(seen.longest, count);
  seen.records += seen.last_row != row;
  seen.last_row = row;
}

}  // namespace

Survey survey(const View* records, size_t count, bool ranges, size_t max_depth) {
  Survey found;
  std::unordered_map<int64_t, size_t> index_of[kSparseTensor + 1];
  for (size_t row = 0; row < count; ++row) {
    const Verdict verdict = for_each_feature(records[row], max_depth, [](int64_t, Kind, View) {});
    if (verdict == Verdict::kMalformed && found.foreign++ == 0) found.first_foreign = static_cast<int64_t>(row);
    if (verdict != Verdict::kSound) continue;
    for_each_feature(records[row], max_depth, [&](int64_t id, Kind kind, View value) {
      if (kind == kContinuous && std::isnan(thrift::load_double(value.begin))) return;
      const auto [entry, added] = index_of[kind].emplace(id, found.features.size());
      if (added) {
        found.features.emplace_back().id = id;
        found.features.back().kind = kind;
      }
      // An unsound tensor is still listed, so that it is reported when it is decoded.
      if (Feature feature; open_feature(kind, value, feature))
        note(feature, row, ranges, found.features[entry->second]);
    });
  }
  return found;
}

}  // namespace headrace::datarecord
