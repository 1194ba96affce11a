// The second pass over CSV bytes: group the separators into records, and check each record's shape.
//
// Nothing is copied or converted here. A cell is two offsets into the input until someone asks for it.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "buffer.hpp"
#include "dialect.hpp"
#include "simd.hpp"

namespace brewery {

struct Index;

// The limit on a record's size. Without one, an unclosed quote would swallow the rest of the file.
constexpr uint32_t MAX_RECORD_BYTES = 64 << 20;
// Offsets are 32 bits wide.
constexpr size_t MAX_BUFFER_BYTES = size_t{2} << 30;

enum class Damage { CellCount, TextAfterQuote, Encoding, UnclosedQuote, TooLong };

struct BadRecord {
  Damage damage;
  uint32_t begin, end;  // Its bytes, without the line break.
  uint32_t at;          // The first byte that is wrong.
  uint32_t cells;
  uint32_t line, fault_line;  // The line breaks between the start of the scan and `begin`, and `at`.
};

class Cells {
 public:
  // Reads the records that start in [begin, stop), where `begin` must be the start of one. No byte from `limit` on
  // is looked at; `final` says that the input ends there.
  Cells(std::shared_ptr<Buffer> buffer, Dialect dialect, size_t begin, size_t stop, size_t limit, bool final);

  size_t height() const { return rows_.size(); }
  const char* data() const { return buffer->data(); }

  // Plain pointers, which a loop can keep in registers. Cell `c` of a row lies between its marks `c` and `c + 1`.
  struct Grid {
    // Neighbouring cells as they were written, with their quotes and delimiters. Not for padded rows.
    std::string_view run(size_t row, uint32_t first, uint32_t last) const {
      const uint32_t from = marks[rows[row] + first] + 1;
      return {data + from, marks[rows[row] + last + 1] - from};
    }

    std::string_view cell(size_t row, uint32_t column) const {
      const std::string_view cell = run(row, column, column);
      return {cell.data(), cell.size() == UINT32_MAX ? 0 : cell.size()};
    }

    const char* data;
    const uint32_t *marks, *rows;
  };

  Grid grid() const { return {data(), marks_.data(), rows_.data()}; }

  // A cell's value, empty if it is missing. It lies in the input or in `scratch`, and is padded either way.
  std::string_view value(std::string_view cell, Buffer& scratch) const {
    if (!needs_cleaning) {
      if (cell.empty() || cell[0] != dialect.quote) return cell;
      const std::string_view inner(cell.data() + 1, cell.size() - 2);
      if (!holds(inner, cell[0])) return inner;
    } else if (only_markers && (cell.empty() || cell[0] != dialect.quote)) {
      return without_marker(cell);
    }
    return clean(cell, scratch);
  }

  // The text, or nothing if it is one of the markers of a missing value.
  std::string_view without_marker(std::string_view text) const {
    if (!(marker_sizes_[static_cast<unsigned char>(*text.data())] >> (text.size() & 63) & 1)) return text;
    const std::vector<std::string>& markers = dialect.null_values;
    return std::find(markers.begin(), markers.end(), text) == markers.end() ? text : text.substr(0, 0);
  }

  std::string_view record(size_t row) const { return grid().run(row, 0, dialect.width - 1); }

  bool has_byte(char byte) const { return std::memchr(data() + begin, byte, end - begin); }

  size_t longest_record() const {
    size_t longest = 0;
    for (size_t row = 0; row < height(); ++row) longest = std::max(longest, record(row).size());
    return longest;
  }

  // The first row that spans several lines, each of which would be a record of the same kind if quotes were plain
  // text. Two stray quotes have then most likely joined them.
  std::optional<size_t> first_merged_row() const;

  // The rows that have text in this column, no digit anywhere, and one of the words, whose ASCII is in lower case.
  // A word such as `page*` instead finds rows whose text starts with its first four bytes, if they lack a number in
  // this column or a cell just before it.
  std::vector<size_t> rows_with_words(uint32_t column, const std::vector<std::string>& words) const;

  // Writes, for each row, the line breaks between the start of the scan and the row.
  void find_lines(int64_t* out) const;

  const std::shared_ptr<Buffer> buffer;
  const Dialect dialect;
  const uint32_t begin;
  uint32_t end;          // Where the first record that was not read starts.
  bool complete = true;  // False if that record starts before `stop`, but runs past `limit`.
  uint32_t line_breaks = 0;
  uint32_t skipped = 0;  // Blank records, comments and repeated headers.
  uint32_t comments = 0, repeated_headers = 0;
  std::vector<BadRecord> bad_records;

  bool has_quotes = false;
  bool needs_cleaning = false;  // Spaces, escapes or null markers stand between a cell and its value.
  bool only_markers = false;    // Of those, there are only the markers.
  bool verbatim = false;        // Every run of cells is already as the encoder would write it, but for the markers.

 private:
  // The text must be padded.
  static bool holds(std::string_view text, char byte) {
    for (size_t at = 0; at < text.size(); at += 16) {
      const uint32_t found = bits_of(load<Bytes16>(text.data() + at) == repeat(byte));
      if (found) return at + __builtin_ctz(found) < text.size();
    }
    return false;
  }

  bool read_record(const Index& index, bool final);
  template <bool Hasty>
  void read_regular_records(const Index& index, uint32_t stop);
  void judge(const Index& index, uint32_t last_mark);
  bool repeats_header(std::string_view record) const;
  bool is_merged(size_t row) const;
  bool is_blank(uint32_t last_mark) const;
  void add_bad_record(Damage damage, uint32_t record_end, uint32_t at, uint32_t cells = 0);
  void pad_short_rows();
  std::string_view clean(std::string_view cell, Buffer& scratch) const;

  // By a text's first byte: a bit for the size of each marker that starts with it, modulo 64.
  std::array<uint64_t, 256> marker_sizes_ = {};
  Padded<uint32_t> marks_;  // The offset before `begin`, then that of every separator.
  Padded<uint32_t> rows_;   // For each good record, the index of the mark before it.
  uint32_t mark_ = 0;       // The index of the mark before the next record.
  uint32_t searched_ = 0;   // No mark from there up to this one ends a line.
  size_t quote_fault_ = 0;  // The index's first misplaced quote that no record has claimed.
  std::vector<std::pair<uint32_t, uint32_t>> short_rows_;  // Row, and the cells that it has.
};

}  // namespace brewery
