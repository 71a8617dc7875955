// Tar: however the bytes arrive the samples are the same, a cut is noticed, and a guess that stands is right.
#include <cstdio>

#include "framing.h"
#include "tar/member.h"
#include "tar/samples.h"

namespace headrace::fuzz {
namespace {

// `change` sees the header before its checksum is made.
template <class Change>
string member(const string& name, char type, const string& data, Change change) {
  string block = name;
  block.resize(kTarBlock);
  std::snprintf(&block[124], 12, "%011o", static_cast<unsigned>(data.size()));
  block[156] = type;
  block.replace(257, 5, "ustar");
  block = change(block);
  block.resize(kTarBlock);
  unsigned sum = 0;
  for (const char byte : block.replace(148, 8, 8, ' ')) sum += static_cast<uint8_t>(byte);
  std::snprintf(&block[148], 7, "%06o", sum % 01000000);
  return block + data + string(-data.size() % kTarBlock, 0);
}

string make_archive(Choices& choose, bool odd, std::vector<string>& keys) {
  const auto change = [&](string block) {
    if (odd && choose.one_in(4)) block.replace(choose.among({0, 124, 128, 156, 345}), 4, choose.exactly(4));
    return block;
  };
  string archive;
  for (size_t left = choose.upto(6); left; --left) {
    keys.push_back("d/" + std::to_string(keys.size()));
    for (size_t field = 1 + choose.upto(2); field; --field) {
      const string name = keys.back() + ".f" + std::to_string(field);
      const size_t way = choose.upto(3);
      if (way == 1) archive += member("long", 'L', name, change);
      if (way == 2)
        archive +=
            member("pax", 'x', odd ? choose.damaged("15 path=" + name + "\n", 2) : "15 path=" + name + "\n", change);
      if (way == 3) archive += member(choose.among<const char*>({"d/._0.f1", "README"}), '0', "x", change);
      archive +=
          member(way == 1 || way == 2 ? "cut.x" : name, '0', string(choose.among({0, 5, 512, 1300}), 'v'), change);
    }
  }
  return archive + string(2 * kTarBlock, 0);
}

void check_guess(Choices& choose, const string& file, const Reading& whole) {
  const size_t start = choose.upto(file.size()), stop = start + choose.upto(file.size() - start);
  const size_t low = choose.upto(start) / kTarBlock * kTarBlock;
  const Exact seen(file.substr(low, stop + 2 * kTarBlock - low));
  const auto at = [](size_t position) { return static_cast<int64_t>(position); };
  const int64_t guess = guess_sample(seen.view(), at(low), at(start), at(stop));
  int64_t first = at(stop);
  for (const auto& [position, record] : whole.records)
    first = position >= at(start) ? std::min(first, position) : first;
  CHECK(guess < 0 || !whole.damage.empty() || std::min(guess, at(stop)) == first);
}

void run(Choices& choose) {
  const bool odd = choose.one_in(2);
  std::vector<string> keys;
  const string archive = make_archive(choose, odd, keys), file = odd ? choose.damaged(archive, 2) : archive;
  const Reading whole = read_in_steps(file, file.size() + 1, split_samples);
  const Reading stepped = read_in_steps(file, 300 + choose.upto(2000), split_samples);
  CHECK(whole.records == stepped.records && whole.damage == stepped.damage);
  check_guess(choose, file, odd ? Reading{{}, {{0, 0}}} : whole);

  Array<View> samples;
  for (const auto& [position, record] : whole.records) samples.push(view_of(record));
  const TarFields fields = gather_fields(samples, {"f1"});
  CHECK(fields.columns[1].present.size() == samples.size());
  if (odd) return;
  CHECK(whole.damage.empty() && samples.size() == keys.size() && fields.repeated.empty());
  for (size_t row = 0; row < keys.size(); ++row) {
    CHECK(cut(fields.columns[0].values, fields.columns[0].offsets)[row].text() == keys[row]);
    CHECK(fields.columns[1].present[row] && !embeds_archive(samples[row]));
  }
  if (const size_t size = choose.upto(file.size() - kTarBlock - 1)) {
    CHECK(read_in_steps(file.substr(0, size), size + 1, split_samples).damage.size() == 1);
  }
}

}  // namespace
}  // namespace headrace::fuzz

FUZZ(headrace::fuzz::run)
