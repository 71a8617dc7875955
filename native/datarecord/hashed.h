// The hashed view of DataRecords: each kept feature as 64-bit keys with values, plus labels and weights.
#pragma once

#include <vector>

#include "datarecord/wire.h"
#include "datarecord/id_table.h"
#include "core/memory.h"

namespace headrace::datarecord {

// No id stands twice in these lists.
struct HashedOptions {
  std::vector<std::pair<int64_t, int64_t>> keep;  // id and code
  std::vector<int64_t> labels, weights;
  int64_t key_mask = -1;
  bool mix_sparse_names = false;  // mode 1
  float default_label = 0;
  size_t max_depth = 64;
};

struct Hashed {
  Array<int64_t> offsets, keys, ids, codes;
  Array<float> values, labels, weights;
  Array<int8_t> kinds;
  std::vector<Fault> faults;  // at most one a row; if there is any, the rest is rubbish
};

class HashedDecoder {
 public:
  explicit HashedDecoder(HashedOptions options);

  // Without `all_faults` it stops at the first. It may read kPadding bytes past a record.
  Hashed decode(const View* records, size_t count, bool all_faults) const;

 private:
  template <class Ops>
  friend class HashedRun;

  HashedOptions options_;
  int64_t target_code_ = INT64_MIN;  // the code of labels and weights, which no kept feature has
  IdTable<int64_t> codes_;
  IdTable<size_t> targets_;  // the place of each among the labels, then the weights
};

}  // namespace headrace::datarecord
