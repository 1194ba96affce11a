// Columns to CSV bytes. Cells that no step touched are copied from the input, whole runs at a time.
#pragma once

#include "columns.hpp"

namespace brewery {

// One column of the output: `values` if there are any, and otherwise a column of the scanned cells.
struct Field {
  const Lent* values = nullptr;
  std::optional<int> offset_min;
  uint32_t column = 0;
};

// Appends one record for each of `rows`, which index `cells`; `values` are read in order. `cells` may be null if no
// field needs it. `ends`, if given, receives the offset at which each record ends.
void encode(const Cells* cells, Rows rows, const std::vector<Field>& fields, const Style& style, Buffer& out,
            size_t* ends = nullptr);

// The same records as a column of text, without their line ends.
Column encode_records(const Cells* cells, Rows rows, const std::vector<Field>& fields, const Style& style);

// Fills `out` with the same records, ordered by their ids in `groups` and otherwise as they came. Returns the offsets
// at which the `count` groups start, and the last one ends.
std::vector<size_t> encode_groups(const Cells* cells, Rows rows, const std::vector<Field>& fields, const Style& style,
                                  const Lent& groups, uint32_t count, Buffer& out);

}  // namespace brewery
