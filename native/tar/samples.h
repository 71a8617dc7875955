// WebDataset's samples: runs of neighbouring tar members whose names have one key. A sample's record is all of its
// members as they are stored, so its position is that of its first header.
#pragma once

#include <string>

#include "core/framed.h"

namespace headrace {

// Damage costs the samples on both sides of it, since either may have lost a field. Archives may be concatenated.
Framed split_samples(const FrameInput& input);

constexpr int64_t kLookFurtherBack = -1, kDoubtful = -2;

// The first sample at or past `start`, judging by `data`, which lies at `position`: before `start`, and a multiple of
// 512, and reaches past `stop`. INT64_MAX if none starts in it. kDoubtful if the chain of headers breaks or an archive
// ends within the file, as when the guess has landed in a tar that is stored inside a member.
int64_t guess_sample(View data, int64_t position, int64_t start, int64_t stop);

// Whether the data of any member of a sample holds a header.
bool embeds_archive(View sample);

struct TarColumn {
  Array<uint8_t> values;
  Array<int64_t> offsets;
  Array<uint8_t> present;
};

struct TarFields {
  std::vector<TarColumn> columns;                        // the keys, and then each of the fields that were asked for
  std::vector<std::string> others;                       // the names of those that were not, as first met
  std::vector<std::pair<size_t, std::string>> repeated;  // rows that have a field twice, each with its name
};

TarFields gather_fields(const Array<View>& samples, const std::vector<std::string>& fields);

}  // namespace headrace
