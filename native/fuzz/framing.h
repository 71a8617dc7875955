// What the targets for lines and for tar share.
#pragma once

#include "core/framed.h"
#include "support.h"

namespace headrace::fuzz {

// Frames all of a file, of which `step` more bytes arrive before each call.
template <class Split>
Reading read_in_steps(const string& file, size_t step, Split split) {
  Reading reading;
  for (size_t position = 0, arrived = step;; arrived += step) {
    const Exact held(file.substr(position, arrived - position));
    const Framed framed = split({held.view(), 0, static_cast<int64_t>(position), INT64_MAX, arrived > file.size()});
    for (size_t row = 0; row < framed.records.size(); ++row) {
      reading.records.emplace_back(framed.records.origins().positions[row], framed.records[row].text());
    }
    for (const auto& [kind, at] : framed.damage) reading.damage.emplace_back(at, static_cast<int>(kind));
    CHECK(framed.end >= static_cast<int64_t>(position) &&
          static_cast<size_t>(framed.end) <= std::min(arrived, file.size()));
    CHECK(framed.done == (arrived > file.size()));
    if (framed.done) return reading;
    position = static_cast<size_t>(framed.end);
  }
}

}  // namespace headrace::fuzz
