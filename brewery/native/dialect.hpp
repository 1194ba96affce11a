// How a CSV file is written. Python decides these; the codec only obeys them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace brewery {

struct Dialect {
  uint32_t width = 1;  // Cells in a record.
  char delimiter = ',';
  std::optional<char> quote = '"';
  std::optional<char> escape;
  bool skip_spaces = false;         // Spaces at the start of a cell are not part of it.
  bool trailing_delimiter = false;  // Every record ends in one more, empty, cell.
  bool pad_short_rows = false;
  std::vector<std::string> null_values;
  bool spaces_after_quotes = false;  // Spaces may stand between a closing quote and the end of its cell.
  std::string comment;               // Unless it is empty, a line that starts with this is no record.
  std::vector<std::string> headers;  // The lines of the header, which are no records where they come again.
};

// How records are to be written.
struct Style {
  char delimiter = ',';
  char quote = '"';
  std::optional<char> escape;  // Put before a quote, which is otherwise doubled.
  std::string line_end = "\n";
  char decimal = '.';
  bool quote_text = false;      // Quote all text that is not missing, needed or not.
  bool mark_empty_rows = true;  // Start an all-missing row with "", so that no reader skips it as blank.
};

enum class Kind { Int, Float, Str, Bool, Date, Datetime, Decimal };

// How values of one column are written.
struct Notation {
  Kind kind = Kind::Str;
  char decimal = '.';
  std::string thousands;
  std::string layout = "%Y-%m-%d";  // Or `epoch_s`, `epoch_ms`, `epoch_us` or `excel`, for a count.
  bool any_time = true;           // A time of day in any usual form may follow the layout.
  std::optional<int> offset_min;  // Values carry a UTC offset, and are moved to this one.
  bool one_offset = false;        // A value at any other offset is bad instead.
  int precision = 38, scale = 0;  // The digits of a decimal, and how many of them follow the point.
  std::string currency;           // May stand before or after a number.
  bool nanoseconds = false;       // Datetimes count these, and not microseconds.
};

}  // namespace brewery
