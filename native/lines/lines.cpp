#include "lines/lines.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr uint8_t kEndOfFile = 0x1A;  // which DOS tools append

// Finds a byte from positions that only move forward, and looks at no byte twice.
class Finder {
 public:
  Finder(View data, uint8_t byte) : end_(data.end), byte_(byte) {}

  const uint8_t* next(const uint8_t* from) {
    if (!found_ || found_ < from) {
      const void* const hit = from < end_ ? std::memchr(from, byte_, static_cast<size_t>(end_ - from)) : nullptr;
      found_ = hit ? static_cast<const uint8_t*>(hit) : end_;
    }
    return found_;
  }

 private:
  const uint8_t *end_, *found_ = nullptr;
  uint8_t byte_;
};

class LineEnds {
 public:
  explicit LineEnds(View data) : feeds_(data, '\n'), returns_(data, '\r') {}
  const uint8_t* next(const uint8_t* from) { return std::min(feeds_.next(from), returns_.next(from)); }

 private:
  Finder feeds_, returns_;
};

bool is_space(uint8_t byte) { return byte == ' ' || byte == '\t' || byte == kEndOfFile; }

bool is_blank(View line, uint8_t separator) {
  return std::all_of(line.begin, line.end,
                     [=](uint8_t byte) { return is_space(byte) || (separator && byte == separator); });
}

// The closing quote of the cell that opens at `quote`, or `end`. Two quotes in a row stand for one.
const uint8_t* closing_quote(const uint8_t* quote, const uint8_t* end) {
  for (;; ++quote) {
    quote = std::find(quote + 1, end, '"');
    if (quote == end || quote + 1 == end || quote[1] != '"') return quote;
  }
}

struct RecordEnd {
  const uint8_t* at;  // its line end, or the end of the data
  bool sound;
};

RecordEnd end_of_quoted(View data, uint8_t separator, LineEnds ends, Finder& quotes) {
  Finder ahead = quotes;  // if the record is not sound, the caller goes on after its first line
  for (const uint8_t* from = data.begin;;) {
    const uint8_t *const quote = ahead.next(from), *const line_end = ends.next(from);
    if (line_end <= quote) {
      quotes = ahead;
      return {line_end, true};
    }
    if (quote != data.begin && quote[-1] != separator) {  // as in 5" nail
      from = quote + 1;
      continue;
    }
    const uint8_t* const closing = closing_quote(quote, data.end);
    if (closing == data.end) return {data.end, false};
    from = closing + 1;
    if (from != data.end && *from != separator && *from != '\n' && *from != '\r') return {from, false};
  }
}

bool is_plain_record(View line, uint8_t separator, size_t cells) {
  if (!std::memchr(line.begin, '"', line.size())) {
    uint32_t separators = 0;
    for (const uint8_t* at = line.begin; at != line.end; ++at) separators += *at == separator;
    return separators + 1 == cells;
  }
  size_t found = 1;
  for (const uint8_t* at = line.begin; at != line.end; ++at) {
    found += *at == separator;
    if (*at != '"') continue;
    if (at != line.begin && at[-1] != separator) return false;
    at = closing_quote(at, line.end);
    if (at == line.end || (at + 1 != line.end && at[1] != separator)) return false;
  }
  return found == cells;
}

}  // namespace

Framed split_lines(const FrameInput& input, Dialect dialect) {
  const View data = input.data;
  const auto position_of = [&](const uint8_t* at) { return input.position + (at - data.begin); };
  Framed framed;
  LineEnds ends(data);
  Finder quotes(data, '"');
  const uint8_t* at = data.begin;
  while (at != data.end && position_of(at) < input.stop) {
    View line{at, ends.next(at)};
    if (line.text().substr(0, kByteOrderMark.size()) == kByteOrderMark) line.begin += kByteOrderMark.size();
    RecordEnd end{line.end, true};
    if (dialect.quoted && quotes.next(line.begin) < line.end) {
      end = end_of_quoted({line.begin, data.end}, dialect.separator, ends, quotes);
    }
    if (end.sound) line.end = end.at;
    if (std::max(end.at, line.end) == data.end && !input.at_end) break;
    const int64_t position = position_of(at);
    at = line.end + (line.end != data.end);
    if (!end.sound) {
      framed.damage.emplace_back(FrameFault::kBadQuote, position);
    } else if (!is_blank(line, dialect.separator)) {
      while (!dialect.separator && is_space(*line.begin)) ++line.begin;
      while (!dialect.separator && is_space(line.end[-1])) --line.end;
      framed.records.add(line, input.shard, position);
    }
  }
  framed.end = position_of(at);
  framed.done = framed.end >= input.stop || (at == data.end && input.at_end);
  framed.keep();
  return framed;
}

size_t longest_plain_run(View data, uint8_t separator, size_t cells) {
  LineEnds ends(data);
  size_t longest = 0;
  for (const uint8_t *at = data.begin, *run = at; at != data.end;) {
    const View line{at, ends.next(at)};
    at = line.end + (line.end != data.end);
    if (!is_blank(line, separator) && !is_plain_record(line, separator, cells)) run = at;
    longest = std::max(longest, static_cast<size_t>(at - run));
  }
  return longest;
}

Array<uint8_t> join_lines(const Array<View>& records, bool flatten) {
  constexpr size_t kAhead = 4;
  size_t size = records.size();
  for (size_t row = 0; row < records.size(); ++row) size += records[row].size();
  Array<uint8_t> joined;
  uint8_t* to = joined.room(size);
  for (size_t row = 0; row < records.size(); ++row) {
    if (row + kAhead < records.size()) __builtin_prefetch(records[row + kAhead].begin);
    uint8_t* const end = std::copy(records[row].begin, records[row].end, to);
    if (flatten)
      std::replace_if(
          to, end, [](uint8_t byte) { return byte == '\n' || byte == '\r'; }, ' ');
    *end = '\n';
    to = end + 1;
  }
  joined.advance(size);
  return joined;
}

bool has_leading_zero(View lines, uint8_t separator) {
  // Without branches, so that the compiler can vectorise it.
  const auto pads = [](const uint8_t* at) {
    return (at[0] == '0') & ((static_cast<uint8_t>(at[1] - '0') < 10) | ((at[1] | 0x20) == 'x'));
  };
  uint8_t found = lines.size() >= 2 && pads(lines.begin);
  for (size_t index = 0; index + 2 < lines.size(); ++index) {
    const uint8_t before = lines.begin[index];
    found |= ((before == separator) | (before <= ' ') | (before == '"')) & pads(lines.begin + index + 1);
  }
  return found;
}

}  // namespace headrace
