// Finds the lines of JSON Lines and CSV files. What is in a line is left to a parser.
#pragma once

#include "core/framed.h"

namespace headrace {

struct Dialect {
  uint8_t separator = 0;  // between cells; 0 for JSON, whose lines lose the space around them
  bool quoted = false;    // a cell that starts with a double quote may hold separators and line ends
};

// A line ends at CR or LF, which is not part of its record. Lines of only space and separators are no records.
Framed split_lines(const FrameInput& input, Dialect dialect);

// The bytes in the longest run of lines that are each a whole record of `cells` cells, or blank. No record that has a
// quoted line end can end in such a run, since its last line has an odd number of quotes.
size_t longest_plain_run(View data, uint8_t separator, size_t cells);

// The records, each followed by LF. With `flatten`, line ends inside them become spaces.
Array<uint8_t> join_lines(const Array<View>& records, bool flatten);

// Whether any cell of the lines starts like 007 or 0x1F.
bool has_leading_zero(View lines, uint8_t separator);

}  // namespace headrace
