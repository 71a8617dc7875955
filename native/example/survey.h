// Describes the features that some records hold, with no schema given.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "example/wire.h"

namespace headrace {

struct FeatureSurvey {
  std::string key;
  bool steps = false;
  unsigned kinds = 0;                                               // bit k is set if Kind k was seen
  int64_t records = 0;                                              // that have the feature, with a kind
  int64_t shortest = INT64_MAX, longest = 0;                        // values in those records, or in each step
  int64_t lowest_integer = INT64_MAX, highest_integer = INT64_MIN;  // of the sizes, for byte strings
  float lowest_float = INFINITY, highest_float = -INFINITY;
};

struct Survey {
  std::vector<FeatureSurvey> features;
  int64_t foreign = 0;  // records that are neither Examples nor SequenceExamples
  int64_t first_foreign = -1;
};

// Records are padded like a Block. Without `ranges`, the lowest and highest values are left unset.
Survey survey_examples(const View* records, size_t count, bool ranges);

}  // namespace headrace
