// Describes the features that some DataRecords hold, with no schema given.
#pragma once

#include <cmath>
#include <vector>

#include "datarecord/wire.h"

namespace headrace::datarecord {

// What was seen of one id as one kind.
struct FeatureSurvey {
  int64_t id = 0;
  Kind kind{};
  unsigned types = 0;  // bit k is set if Element k was seen
  int64_t records = 0;
  int64_t shortest = INT64_MAX, longest = 0;                        // values in those records
  int64_t lowest_integer = INT64_MAX, highest_integer = INT64_MIN;  // of the sizes, for byte strings
  double lowest_float = INFINITY, highest_float = -INFINITY;
  std::vector<int64_t> shape;  // a tensor's: -1 for a size that varies, and empty if the rank does
  size_t last_row = SIZE_MAX;
};

struct Survey {
  std::vector<FeatureSurvey> features;
  int64_t foreign = 0;  // records that are not DataRecords
  int64_t first_foreign = -1;
};

// Without `ranges`, the lowest and highest values are left unset.
Survey survey(const View* records, size_t count, bool ranges, size_t max_depth);

}  // namespace headrace::datarecord
