#include "example/lockstep.h"

#include "core/streaming.h"

namespace headrace {

namespace {

constexpr size_t kShortRecord = 96, kLongRecord = 4096, kWithinRecord = 512;
constexpr size_t kShortestRun = 3, kLongestRun = 16;
constexpr size_t kGroup = 8;  // lanes whose addresses fit in registers

template <bool kPrefetches>
struct NextEntries {
  View* rests;
  const size_t* ahead;

  const uint8_t* next(size_t lane) const {
    if constexpr (kPrefetches) prefetch(rests[lane].begin, ahead[lane]);
    return rests[lane].begin;
  }
  bool take(size_t lane, size_t size) const { return (rests[lane].begin += size) <= rests[lane].end; }
};

}  // namespace

bool Lockstep::learn(View record) {
  View entries;
  if (!take_field(record, kField1, entries) || !record.empty()) return false;
  const View all = entries;
  short_ = all.size() <= kShortRecord;
  steps_.clear();
  steps_.reserve(decoder_.slots_.size());
  if (!decoder_.deferred_.empty()) values_.assign(decoder_.slots_.size() * kLanes, View{});
  std::vector<bool> met(decoder_.slots_.size());
  size_t required = 0;
  while (!entries.empty()) {
    const uint8_t* const entry = entries.begin;
    View key, value;
    if (!take_entry(entries, key, value)) return false;
    const uint32_t slot = decoder_.feature_keys_.find(key);
    if (slot != KeyTable::kAbsent && met[slot]) return false;
    met[slot] = true;
    required += decoder_.slots_[slot].required;
    Step& step = steps_.emplace_back(Step{{}, slot, 0, nullptr, key, entry});
    if (with_ops([&](auto ops) { return decoder_.scalars_[slot].matches(ops, entry); })) {
      const Field& field = decoder_.fields_[decoder_.slots_[slot].fields[0]];
      step.entry = decoder_.scalars_[slot];
      step.stride = field.stride;
      step.column = writer_.cell(field, 0);
    } else if (slot != KeyTable::kAbsent && value.end == entries.begin) {
      learn_vector(step, value);
    }
  }
  absent_.clear();
  for (size_t slot = 1; slot < met.size(); ++slot) {
    if (!met[slot] && !decoder_.slots_[slot].deferred)
      absent_.push_back(&decoder_.fields_[decoder_.slots_[slot].fields[0]]);
  }
  join_floats(all);
  const auto is_list = [](const Step& step) {
    return step.slot != KeyTable::kAbsent && !step.entry.usable() && step.vector.empty();
  };
  first_list_ = steps_.data() + (std::find_if(steps_.begin(), steps_.end(), is_list) - steps_.begin());
  return required == decoder_.required_;
}

// A fixed number of packed floats has a fixed length, so all before them is the same in every record.
void Lockstep::learn_vector(Step& step, View value) {
  const ExampleDecoder::Slot& slot = decoder_.slots_[step.slot];
  const Field& field = decoder_.fields_[slot.fields[0]];
  Kind kind;
  View list, floats;
  if (slot.deferred || field.kind != Kind::kFloat || field.type != Number::kFloat32) return;
  if (!open_feature(value, kind, list) || kind != Kind::kFloat || !take_field(list, kField1, floats)) return;
  if (!list.empty() || floats.size() != 4 * field.count || floats.size() < 32) return;
  step.vector = floats;
  step.stride = field.stride;
  step.column = writer_.cell(field, 0);
}

template <class Ops>
bool Lockstep::read_vectors(Ops ops, const Step& step, size_t first) {
  const size_t prefix = static_cast<size_t>(step.vector.begin - step.learnt), size = step.vector.size();
  const size_t stride = step.stride;
  const uint8_t* const learnt = step.learnt;
  uint8_t* to = step.column + first * stride;
  // Streamed lines are finished at the end of the run.
  const bool whole_lines = (reinterpret_cast<uintptr_t>(to) | stride | size) % kCacheLine == 0;
  uint64_t difference = 0;
  for (size_t lane = 0; lane < kLanes; ++lane, to += stride) {
    if (HR_UNLIKELY(prefix + size > rests_[lane].size())) return false;
    const uint8_t* const entry = rests_[lane].begin;
    const uint8_t* const from = entry + prefix;
    const size_t ahead = ahead_[lane];
    rests_[lane].begin = from + size;
    for (size_t next = 0; next < prefix; next += 8) {
      const size_t at = std::min(next, prefix - 8);
      difference |= load<uint64_t>(entry + at) ^ load<uint64_t>(learnt + at);
    }
    if (whole_lines) {
      for (size_t at = 0; at < size; at += kCacheLine) {
        prefetch(from, ahead + at);
        stream_line(ops, to + at, from + at);
      }
      continue;
    }
    size_t at = 0;
    for (; at + 64 <= size; at += 64) {
      prefetch(from, ahead + at);
      prefetch_output(to, 4 * stride + at);
      std::memcpy(to + at, from + at, 32);
      std::memcpy(to + at + 32, from + at + 32, 32);
    }
    if (at + 32 < size) std::memcpy(to + at, from + at, 32);
    if (at < size) std::memcpy(to + size - 32, from + size - 32, 32);
  }
  return difference == 0;
}

// A float's entry has a fixed length, so a run of them is one pattern with holes.
void Lockstep::join_floats(View entries) {
  cells_.clear();
  learnt_ = entries.begin;
  for (size_t start = 0, stop; start < steps_.size(); start = std::max(stop, start + 1)) {
    for (stop = start; stop < std::min(steps_.size(), start + kLongestRun) && steps_[stop].entry.is_float;) ++stop;
    if (stop - start < kShortestRun) continue;
    if (cells_.empty()) fixed_.assign(entries.size() + kPadding, 0);
    steps_[start].run = stop - start;
    for (const Step* step = &steps_[start]; step != steps_.data() + stop; ++step) {
      std::fill_n(&fixed_[step->learnt - learnt_], step->entry.prefix, 0xff);
      const size_t offset = step->learnt - steps_[start].learnt + step->entry.prefix;
      cells_.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(step->stride), step->column});
    }
  }
}

inline bool Lockstep::read_floats(const Step& step, const Cell* cells, size_t first) {
  const size_t size = cells[step.run - 1].offset + size_t{4};
  const uint8_t* const fixed = &fixed_[step.learnt - learnt_];
  Bytes32 difference{};
  for (size_t group = 0; group < kLanes; group += kGroup) {
    const uint8_t* starts[kGroup];
    for (size_t lane = 0; lane < kGroup; ++lane) {
      View& rest = rests_[group + lane];
      if (HR_UNLIKELY(size > rest.size())) return false;
      starts[lane] = std::exchange(rest.begin, rest.begin + size);
    }
    for (size_t next = 0; next < size; next += 32) {
      const size_t at = std::min(next, size - 32);
      const Bytes32 expected = *reinterpret_cast<const Bytes32*>(step.learnt + at);
      Bytes32 found{};
      for (const uint8_t* start : starts) found |= *reinterpret_cast<const Bytes32*>(start + at) ^ expected;
      difference |= found & *reinterpret_cast<const Bytes32*>(fixed + at);
    }
    size_t fetched = 0;
    for (const Cell* cell = cells; cell != cells + step.run; ++cell) {
      const size_t offset = cell->offset, stride = cell->stride;
      uint8_t* to = cell->column + (first + group) * stride;
      // Prefetches are spread over this loop, since a burst of them would stall for free buffers.
      if (offset >= fetched) {
        for (size_t lane = 0; lane < kGroup; ++lane) prefetch(starts[lane], ahead_[group + lane] + fetched);
        fetched += 64;
      }
      if (group == 0 || stride != 4) prefetch_output(to, kLanes * stride);  // else the groups share a cache line
      if (HR_LIKELY(stride == 4)) {
        const auto word = [&](size_t lane) { return load<uint32_t>(starts[lane] + offset); };
        store(to, Words4{word(0), word(1), word(2), word(3)});
        store(to + 16, Words4{word(4), word(5), word(6), word(7)});
      } else {
        for (const uint8_t* start : starts) std::memcpy(std::exchange(to, to + stride), start + offset, 4);
      }
    }
  }
  return !(difference[0] | difference[1] | difference[2] | difference[3]);
}

__attribute__((noinline)) bool Lockstep::read_others(const Step& step, const View* following, size_t first) {
  const ExampleDecoder::Slot& slot = decoder_.slots_[step.slot];
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const uint8_t* const entry = rests_[lane].begin;
    View key, value;
    if (!take_entry(rests_[lane], key, value) || key.text() != step.key.text()) return false;
    // Lengths vary, so this record says little of where the next one's values end.
    if (step.slot == KeyTable::kAbsent) {
      prefetch(entry, ahead_[lane]);
    } else if (&step == first_list_) {
      prefetch(following[lane]);
    }
    if (slot.deferred) {
      values_[step.slot * kLanes + lane] = value;
    } else if (step.slot != KeyTable::kAbsent && !writer_.write(slot.fields[0], first + lane, value, true)) {
      return false;
    }
  }
  return true;
}

template <bool kShort, class Ops>
bool Lockstep::read_round(Ops ops, const View* records, size_t first) {
  // A round of short records is over before memory can answer, and each is fetched whole at its start.
  const View* const following = records + (kShort ? RecordViews::kLead - kLanes : kLanes);
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const View record = records[lane];
    prefetch(following[lane].begin, 0);
    if constexpr (kShort) {
      prefetch(following[lane].end, 0);
    } else {
      const size_t gap = reinterpret_cast<uintptr_t>(following[lane].begin) - reinterpret_cast<uintptr_t>(record.begin);
      // Two rounds of long records would not fit the cache, so those are fetched ahead within themselves.
      ahead_[lane] = record.size() > kLongRecord ? kWithinRecord : gap;
    }
    if (!open_features(record, rests_[lane])) return false;
  }
  const Cell* cells = cells_.data();
  for (auto next = steps_.cbegin(); next != steps_.cend();) {
    const Step& step = *next;
    next += static_cast<ptrdiff_t>(std::max<size_t>(step.run, 1));
    bool matched;
    if (step.run) {
      matched = read_floats(step, std::exchange(cells, cells + step.run), first);
    } else if (step.entry.usable()) {
      uint8_t* const to = step.column + first * step.stride;
      matched = read_scalars(ops, step.entry, NextEntries<!kShort>{rests_, ahead_}, to, step.stride);
    } else {
      matched = step.vector.empty() ? read_others(step, following, first) : read_vectors(ops, step, first);
    }
    if (!matched) return false;
  }
  size_t left = 0;
  for (const View& rest : rests_) left |= rest.size();
  return left == 0;
}

bool Lockstep::read(const View* records, size_t first) {
  // Two words fit in registers. More would be copied through memory, and wait for every store before them.
  const std::pair round(records, first);
  for (const Field* field : absent_) writer_.fill_fallback(*field, first, kLanes);
  return with_ops([this, &round](auto ops) {
    return short_ ? read_round<true>(ops, round.first, round.second)
                  : read_round<false>(ops, round.first, round.second);
  });
}

}  // namespace headrace
