// Lines: however the bytes arrive the records are the same, and a plain run never hides the end of a quoted cell.
#include "lines/lines.h"

#include "framing.h"

namespace headrace::fuzz {
namespace {

string make_cell(Choices& choose) {
  if (choose.one_in(2)) return choose.among<const char*>({"", "a", "007", " "});
  return '"' + choose.times(choose.upto(4), [&] {
    return choose.among<const char*>({"a", ",", "\n", "\"\"", "\r"});
  }) + '"';
}

void run(Choices& choose) {
  const size_t cells = 1 + choose.upto(2);
  std::vector<string> rows;
  string sound;
  for (size_t left = choose.upto(12); left; --left) {
    rows.push_back("x" + choose.times(cells - 1, [&] { return "," + make_cell(choose); }));
    sound += rows.back() + choose.among<const char*>({"\n", "\r\n", "\r", "\n\n", "\n,,\n"});
  }
  const auto as = [](Dialect dialect) { return [=](const FrameInput& input) { return split_lines(input, dialect); }; };
  const Reading found = read_in_steps(sound, 1 + choose.upto(40), as({',', true}));
  CHECK(found.damage.empty() && found.records.size() == rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto& [position, record] = found.records[row];
    CHECK(record == rows[row]);
    if (const size_t inner = record.find_last_of("\r\n"); inner != string::npos) {
      const string rest = sound.substr(static_cast<size_t>(position) + inner + 1);
      CHECK(longest_plain_run(Exact(rest).view(), ',', cells) < rest.size());
    }
  }

  const string odd = choose.one_in(4) ? choose.rest() : choose.damaged("\xEF\xBB\xBF" + sound, 1);
  const Dialect dialect = choose.among<Dialect>({{}, {',', true}, {',', false}});
  const Reading whole = read_in_steps(odd, odd.size() + 1, as(dialect));
  const Reading stepped = read_in_steps(odd, 1 + choose.upto(9), as(dialect));
  CHECK(whole.records == stepped.records && whole.damage == stepped.damage);
  CHECK(longest_plain_run(Exact(odd).view(), ',', cells) <= odd.size());
  CHECK(has_leading_zero(Exact(odd).view(), ',') || odd.find(",007") == string::npos);
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
