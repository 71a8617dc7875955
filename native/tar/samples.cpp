#include "tar/samples.h"

#include <algorithm>
#include <unordered_map>

#include "tar/member.h"

namespace headrace {
namespace {

class Splitter {
 public:
  explicit Splitter(const FrameInput& input) : input_(input) {}

  Framed run() && {
    size_t at = 0;
    while (!framed_.done && step(at)) {
    }
    framed_.end = position_of(settled_);
    framed_.keep();
    return std::move(framed_);
  }

 private:
  int64_t position_of(size_t at) const { return input_.position + static_cast<int64_t>(at); }
  View from(size_t at) const { return {input_.data.begin + std::min(at, input_.data.size()), input_.data.end}; }

  // Takes one member or block. False if that needs more bytes.
  bool step(size_t& at) {
    switch (read_member(from(at), member_)) {
      case TarRead::kMember:
        if (member_.dot && member_.key() != key_) begin_sample(at);
        at += member_.size;
        if (member_.dot) sample_end_ = at;
        closed_ = false;
        return true;
      case TarRead::kZeros:
        settle(at);  // not past it, so that a call that starts there still sees that the archive was closed
        at += kTarBlock;
        closed_ = true;
        return true;
      case TarRead::kBad:
        if (!lost_) lose_sample(FrameFault::kBadHeader, at);
        key_.clear();
        at += kTarBlock;
        return true;
      case TarRead::kShort:
        if (input_.at_end) finish(at);
    }
    return false;
  }

  void begin_sample(size_t at) {
    if (!lost_ || !key_.empty()) settle(at);  // the first sample after damage stays lost
    framed_.done = !lost_ && position_of(at) >= input_.stop;
    key_ = member_.key();
    sample_start_ = at;
  }

  // Ends the sample or the damage that lies before `at`.
  void settle(size_t at) {
    if (lost_ && key_.empty()) return;  // zeros amid damage may be anything
    if (lost_) {
      framed_.damage.push_back(fault_);
    } else if (!key_.empty()) {
      framed_.records.add({from(sample_start_).begin, from(sample_end_).begin}, input_.shard,
                          position_of(sample_start_));
    }
    lost_ = false;
    key_.clear();
    settled_ = at;
  }

  void lose_sample(FrameFault fault, size_t at) {
    fault_ = {fault, position_of(at)};
    lost_ = true;
  }

  void finish(size_t at) {
    const View rest = from(at);
    const bool closed = closed_ && std::all_of(rest.begin, rest.end, [](uint8_t byte) { return !byte; });
    const bool empty = !input_.position && input_.data.empty();
    if (!lost_ && !closed && !empty) lose_sample(FrameFault::kTruncated, key_.empty() ? settled_ : sample_start_);
    if (lost_) framed_.damage.push_back(fault_);
    settled_ = input_.data.size();
    framed_.done = true;
  }

  const FrameInput& input_;
  Framed framed_;
  TarMember member_;
  std::string key_;  // of the open sample, if there is one
  size_t sample_start_ = 0, sample_end_ = 0, settled_ = 0;
  bool closed_ = false;  // the last block was one of the zeros that end an archive
  bool lost_ = false;    // damage was met, and no sample has started since that is known to be whole
  std::pair<FrameFault, int64_t> fault_;
};

// Calls `use` with each field of a record that `split_samples` gave.
template <class Use>
void each_field(View sample, TarMember& member, Use use) {
  for (; read_member(sample, member) == TarRead::kMember && member.size <= sample.size(); sample.begin += member.size) {
    if (member.dot) use();
  }
}

void append(TarColumn& column, View value) {
  std::copy(value.begin, value.end, column.values.room(value.size()));
  column.values.advance(value.size());
}

}  // namespace

Framed split_samples(const FrameInput& input) { return Splitter(input).run(); }

int64_t guess_sample(View data, int64_t position, int64_t start, int64_t stop) {
  size_t at = 0;
  while (at + kTarBlock <= data.size() && !is_tar_header(data.begin + at)) at += kTarBlock;
  // The first header met may have its name in one before it, so the keys count from the second member on.
  bool named = !position && !at;
  bool known = named;  // whether a key that differs from `key` starts a sample
  bool closed = false;
  int64_t first = INT64_MAX;
  std::string key;
  for (TarMember member; at <= data.size();) {
    const int64_t here = position + static_cast<int64_t>(at);
    if (here >= start && !known) return kLookFurtherBack;
    const TarRead read = read_member({data.begin + at, data.end}, member);
    if (read == TarRead::kShort && (here >= stop || !known)) break;
    if (read != TarRead::kZeros && (read != TarRead::kMember || closed)) return kDoubtful;
    closed = read == TarRead::kZeros;
    at += closed ? kTarBlock : member.size;
    if (!closed && member.dot && named) {
      if (here >= start && member.key() != key) first = std::min(first, here);
      key = member.key();
      known = true;
    }
    known |= closed;
    named = true;
  }
  return known ? first : kLookFurtherBack;
}

bool embeds_archive(View sample) {
  TarMember member;
  bool found = false;
  each_field(sample, member, [&] {
    for (size_t at = 0; !found && at + kTarBlock <= member.data.size(); at += kTarBlock) {
      found = is_tar_header(member.data.begin + at);
    }
  });
  return found;
}

TarFields gather_fields(const Array<View>& samples, const std::vector<std::string>& fields) {
  TarFields found;
  std::unordered_map<std::string, size_t> numbers;  // of all fields met; those asked for come first
  for (const std::string& field : fields) numbers.emplace(field, numbers.size());
  std::vector<size_t> last_row(numbers.size(), SIZE_MAX);
  std::vector<std::vector<View>> values(fields.size(), std::vector<View>(samples.size()));
  found.columns.resize(1 + fields.size());
  for (TarColumn& column : found.columns) column.offsets.push(0);

  TarMember member;
  std::string name;
  for (size_t row = 0; row < samples.size(); ++row) {
    TarColumn& keys = found.columns[0];
    each_field(samples[row], member, [&] {
      if (keys.present.size() == row) {
        const auto* const key = reinterpret_cast<const uint8_t*>(member.name.data());
        append(keys, {key, key + member.dot});
        keys.present.push(1);
      }
      const auto [entry, added] = numbers.try_emplace(name.assign(member.field()), numbers.size());
      if (added) {
        found.others.push_back(name);
        last_row.push_back(SIZE_MAX);
      }
      if (std::exchange(last_row[entry->second], row) == row) found.repeated.emplace_back(row, name);
      if (entry->second < fields.size()) values[entry->second][row] = member.data;
    });
    if (keys.present.size() == row) keys.present.push(0);
    keys.offsets.push(static_cast<int64_t>(keys.values.size()));
  }
  for (size_t index = 0; index < fields.size(); ++index) {
    TarColumn& column = found.columns[1 + index];
    size_t size = 0;
    for (const View value : values[index]) size += value.size();
    column.values.room(size);
    for (const View value : values[index]) {
      append(column, value);
      column.offsets.push(static_cast<int64_t>(column.values.size()));
      column.present.push(value.begin != nullptr);
    }
  }
  return found;
}

}  // namespace headrace
