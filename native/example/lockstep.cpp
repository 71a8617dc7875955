#include "example/lockstep.h"

namespace headrace {

constexpr size_t kLongRecord = 4096, kWithinRecord = 1024;
constexpr size_t kShortestRun = 3, kLongestRun = 16;
constexpr size_t kGroup = 8;  // lanes whose addresses fit in registers

bool Lockstep::learn(View record) {
  View entries;
  if (!take_field(record, kField1, entries) || !record.empty()) return false;
  const View all = entries;
  steps_.clear();
  if (!decoder_.deferred_.empty()) values_.assign(decoder_.slots_.size() * kRows, View{});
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
    }
  }
  join_floats(all);
  return required == decoder_.required_;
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

template <class Ops>
bool Lockstep::read_floats(Ops ops, const Step& step, const Cell* cells, size_t first) {
  const size_t size = cells[step.run - 1].offset + size_t{4};
  const uint8_t* const fixed = &fixed_[step.learnt - learnt_];
  Bytes16 difference{};
  for (size_t group = 0; group < kRows; group += kGroup) {
    const uint8_t* starts[kGroup];
    for (size_t lane = 0; lane < kGroup; ++lane) {
      View& rest = rests_[group + lane];
      if (HR_UNLIKELY(size > rest.size())) return false;
      starts[lane] = std::exchange(rest.begin, rest.begin + size);
      const uintptr_t next = reinterpret_cast<uintptr_t>(starts[lane]) + ahead_[group + lane];
      for (size_t at = 0; at < size; at += 64) __builtin_prefetch(reinterpret_cast<const void*>(next + at), 0, 2);
    }
    for (size_t next = 0; next < size; next += 16) {
      const size_t at = std::min(next, size - 16);
      const Bytes16 expected = load<Bytes16>(step.learnt + at);
      Bytes16 found{};
      for (const uint8_t* start : starts) found |= load<Bytes16>(start + at) ^ expected;
      difference |= found & load<Bytes16>(fixed + at);
    }
    for (const Cell* cell = cells; cell != cells + step.run; ++cell) {
      const size_t offset = cell->offset, stride = cell->stride;
      uint8_t* to = cell->column + (first + group) * stride;
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(to) + kRows * stride), 1, 2);
      for (const uint8_t* start : starts) std::memcpy(std::exchange(to, to + stride), start + offset, 4);
    }
  }
  return ops.all_zero(difference);
}

template <int kParts, bool kFloat, class Ops>
bool Lockstep::read_scalars(Ops ops, const ScalarEntry& known, uint8_t* to, size_t stride) {
  const ScalarEntry entry = known;  // a copy, which the stores below cannot alias
  const size_t prefix = entry.prefix;
  Bytes16 difference{};
#pragma GCC unroll 4
  for (size_t lane = 0; lane < kRows; ++lane, to += stride) {
    const uint8_t* const at = rests_[lane].begin;
    const size_t size = kFloat ? prefix + 4 : at[1] + size_t{2};
    if (HR_UNLIKELY(size > rests_[lane].size())) return false;
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + ahead_[lane]), 0, 2);
    difference |= entry.difference<kParts>(ops, at);
    if constexpr (kFloat) {
      std::memcpy(to, at + prefix, 4);
    } else if (HR_UNLIKELY(!store_varint(at + prefix, size - prefix, to))) {
      return false;
    }
    rests_[lane].begin = at + size;
  }
  return ops.all_zero(difference);
}

template <int kParts, class Ops>
bool Lockstep::read_scalars(Ops ops, const Step& step, size_t first) {
  uint8_t* const to = step.column + first * step.stride;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(to) + kRows * step.stride), 1, 2);
  return step.entry.is_float ? read_scalars<kParts, true>(ops, step.entry, to, step.stride)
                             : read_scalars<kParts, false>(ops, step.entry, to, step.stride);
}

__attribute__((noinline)) bool Lockstep::read_others(const Step& step, size_t first) {
  const ExampleDecoder::Slot& slot = decoder_.slots_[step.slot];
  for (size_t lane = 0; lane < kRows; ++lane) {
    const uintptr_t next = reinterpret_cast<uintptr_t>(rests_[lane].begin) + ahead_[lane];
    View key, value;
    if (!take_entry(rests_[lane], key, value) || key.text() != step.key.text()) return false;
    const size_t wanted = step.slot == KeyTable::kAbsent ? 1 : std::min<size_t>(value.size() + 64, 1024);
    for (size_t at = 0; at < wanted; at += 64) __builtin_prefetch(reinterpret_cast<const void*>(next + at), 0, 2);
    if (slot.deferred) {
      values_[step.slot * kRows + lane] = value;
    } else if (step.slot != KeyTable::kAbsent && !writer_.write(slot.fields[0], first + lane, value, true)) {
      return false;
    }
  }
  return true;
}

bool Lockstep::read(const View* records, size_t first, size_t count) {
  for (size_t lane = 0; lane < kRows; ++lane) {
    View record = records[first + lane];
    const View following = records[std::min(first + lane + kRows, count - 1)];
    const uintptr_t gap = reinterpret_cast<uintptr_t>(following.begin) - reinterpret_cast<uintptr_t>(record.begin);
    // Two rounds of long records would not fit the cache, so those are fetched ahead within themselves.
    ahead_[lane] = record.size() > kLongRecord ? kWithinRecord : gap;
    if (!take_field(record, kField1, rests_[lane]) || !record.empty()) return false;
  }
  const bool alike = with_ops([&](auto ops) {
    const Cell* cells = cells_.data();
    for (auto next = steps_.cbegin(); next != steps_.cend();) {
      const Step& step = *next;
      if (step.run) {
        if (!read_floats(ops, step, cells, first)) return false;
        cells += step.run;
        next += static_cast<ptrdiff_t>(step.run);
        continue;
      }
      ++next;
      const size_t prefix = step.entry.prefix;
      const bool matched = prefix == 0    ? read_others(step, first)
                           : prefix <= 16 ? read_scalars<1>(ops, step, first)
                           : prefix <= 32 ? read_scalars<2>(ops, step, first)
                                          : read_scalars<3>(ops, step, first);
      if (!matched) return false;
    }
    return std::all_of(rests_, rests_ + kRows, [](View rest) { return rest.empty(); });
  });
  if (!alike) writer_.fill_fallbacks(first, kRows);
  return alike;
}

}  // namespace headrace
