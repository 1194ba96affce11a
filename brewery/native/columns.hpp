// Cells to columns, and casts between text columns and typed ones.
#pragma once

#include "arrow.hpp"
#include "cells.hpp"
#include "dates.hpp"
#include "decimals.hpp"
#include "dictionary.hpp"

namespace brewery {

// The column's values, once each is known to be below `count`.
const uint32_t* checked_indices(const Lent& column, uint32_t count, const std::string& noun);

// Which rows of some cells to visit, and in what order.
class Rows {
 public:
  // Without `picked`, every row is visited in order.
  Rows(size_t height, const Lent* picked);

  size_t size() const { return size_; }
  size_t operator[](size_t index) const { return picked_ ? picked_[index] : index; }

 private:
  const uint32_t* picked_;
  size_t size_;
};

struct Cast {
  Column values;              // Null where the text is missing or bad.
  std::optional<Column> bad;  // Flags, if any text is bad.
  bool canonical;             // Printing the values would give the same text.
  bool values_canonical;      // The same, apart from the texts that gave no value.
};

Cast read_column(const Cells& cells, uint32_t column, Rows rows, const Notation& notation);
// Flags the numbers that have a value but may not be written plainly, such as `007`, `+1` and `(2)`, if there are any.
// A plain decimal shows its whole scale, and a plain float is sure to read back equal. `values` are from `read_column`.
std::optional<Column> flag_unplain(const Cells& cells, uint32_t column, Rows rows, const Notation& notation,
                                   const Lent& values);
// Text as codes, as `Dictionary::encode` gives them; and back.
std::optional<Column> read_codes(Dictionary& dictionary, const Cells& cells, uint32_t column, Rows rows, size_t most);
std::optional<Column> encode_texts(Dictionary& dictionary, const Lent& texts, size_t most);
Column decode_texts(const Dictionary& dictionary, const Lent& codes);
// As text, one column after another or one row after another.
Column read_stacked(const Cells& cells, const std::vector<uint32_t>& columns, Rows rows, bool by_row);
Column read_records(const Cells& cells);  // Each row as it was written.
// The texts that lie between these offsets, each without its last `gap` bytes.
Column cut_text(const std::shared_ptr<Buffer>& text, const Padded<size_t>& bounds, size_t gap);
Cast parse_column(const Lent& texts, const Notation& notation);
Cast parse_strings(const std::vector<std::string>& texts, const Notation& notation);
Column print_column(const Lent& values, std::optional<int> offset_min);

Kind kind_of(const Lent& column);

// Prints one value that is neither missing nor text.
inline char* print_value(char* out, Kind kind, const Lent& column, size_t row, const std::optional<int>& offset_min) {
  switch (kind) {
    case Kind::Int: return print_int(out, column.values<int64_t>()[row]);
    case Kind::Float: return print_float(out, column.values<double>()[row]);
    case Kind::Decimal: return print_decimal(out, load<Int128>(column.values<Int128>() + row), column.scale);
    case Kind::Bool: return print_bool(out, column.flag(row));
    case Kind::Date: return print_date(out, column.values<int32_t>()[row]);
    default: return print_datetime(out, column.values<int64_t>()[row], offset_min);
  }
}

}  // namespace brewery
