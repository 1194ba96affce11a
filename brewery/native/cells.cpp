#include "cells.hpp"

#include <stdexcept>
#include <unordered_set>

#include "index.hpp"

namespace brewery {
namespace {

// Indexing and grouping alternate strip by strip, so that the second finds its bytes and marks in the cache.
constexpr uint32_t STRIP_BYTES = 8192;
constexpr uint16_t CRLF = '\r' | '\n' << 8;
constexpr std::string_view BOM = "\xEF\xBB\xBF";
constexpr uint64_t CASE_BITS = 0x2020202020202020;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_letter(char byte) { return (byte & 0x80) || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'); }

// The end of a header's last name, in any letter case. It rules out nearly every record with one comparison.
struct HeaderEnd {
  HeaderEnd() = default;

  HeaderEnd(std::string_view header, const Dialect& dialect) : quote(dialect.quote.value_or(' ')) {
    for (; !header.empty() && header.back() == dialect.delimiter; header.remove_suffix(1)) ++delimiters;
    if (!header.empty() && is_wrapping(header.back())) header.remove_suffix(1);
    for (bytes = 0; size < 8 && !header.empty(); header.remove_suffix(1), ++size) {
      if (is_wrapping(header.back()) || header.back() == dialect.delimiter) break;
      bytes = bytes << 8 | static_cast<unsigned char>(header.back());
    }
    mask = size ? ~CASE_BITS & ~0ULL >> (64 - 8 * size) : 0;
    bytes &= mask;
  }

  bool is_wrapping(char byte) const { return (byte == quote) | (byte == ' '); }

  bool is_at(const char* data, uint32_t end) const {
    end = std::max(end, delimiters + 1) - delimiters;
    end -= is_wrapping(data[end - 1]);
    return (load<uint64_t>(data + std::max(end, size) - size) & mask) == bytes;
  }

  char quote = ' ';
  uint32_t size = 0, delimiters = 0;  // The bytes that are compared, and the delimiters after the last name.
  uint64_t mask = 0, bytes = 1;
};

// Whether a record is the header but for quotes, spaces and the case of ASCII and Latin-1 letters. Case counts if all
// names are single letters, since `A,B` may well be data below `a,b`.
bool has_same_names(std::string_view record, std::string_view header, char quote) {
  size_t at = 0;
  const auto skip_wrapping = [&] {
    while (at < record.size() && (record[at] == quote || record[at] == ' ')) ++at;
  };
  bool has_letter = false, has_word = false, has_other_case = false;
  char previous = 0;
  for (const char byte : header) {
    if (byte == quote || byte == ' ') continue;
    skip_wrapping();
    if (at == record.size()) return false;
    if (const char difference = record[at++] ^ byte) {
      if (difference != 0x20 || !(byte & 0x80 ? previous == '\xC3' : is_letter(byte))) return false;
      has_other_case = true;
    }
    has_letter |= is_letter(byte);
    has_word |= is_letter(byte) && is_letter(previous);
    previous = byte;
  }
  skip_wrapping();
  return at == record.size() && (has_other_case ? has_word : has_letter);
}

bool starts_with_digit(std::string_view cell) { return !cell.empty() && is_digit(cell[0]); }

// A quote that escapes itself is just a doubled quote.
Dialect simplified(Dialect dialect) {
  if (dialect.escape == dialect.quote) dialect.escape.reset();
  return dialect;
}

// Copies padded text without each quote or escape that has a byte after it. That byte is taken as it is.
std::string_view unescape(std::string_view text, char quote, char escape, char* const out) {
  char* at = out;
  for (size_t i = 0; i < text.size();) {
    const Bytes16 bytes = load<Bytes16>(text.data() + i);
    store(at, bytes);
    const uint32_t prefixes = bits_of((bytes == repeat(quote)) | (bytes == repeat(escape)));
    if (!prefixes && i + 16 <= text.size()) {
      at += 16, i += 16;
      continue;
    }
    const size_t plain = std::min<size_t>(__builtin_ctz(prefixes | 1 << 16), text.size() - i);
    at += plain, i += plain;
    if (i == text.size()) break;
    i += i + 1 < text.size();
    *at++ = text[i++];
  }
  return {out, static_cast<size_t>(at - out)};
}

}  // namespace

Cells::Cells(std::shared_ptr<Buffer> buffer_, Dialect dialect_, size_t begin_, size_t stop, size_t limit, bool final)
    : buffer(std::move(buffer_)), dialect(simplified(std::move(dialect_))), begin(begin_), end(begin_) {
  if (begin_ > limit || limit > buffer->size() || limit > MAX_BUFFER_BYTES || dialect.width == 0) {
    throw std::out_of_range("the range to scan is not within the buffer");
  }
  stop = std::clamp(stop, begin_, limit);
  marks_.reserve((stop - begin) / 4);
  marks_.push_back(begin - 1);

  Index index(data(), begin, limit, dialect);
  while (end < stop) {
    read_regular_records<false>(index, stop);
    if (end >= stop || read_record(index, final)) continue;
    if (index.position - end > MAX_RECORD_BYTES + 2) {
      add_bad_record(Damage::TooLong, end, end);
      end = index.position;
      break;
    }
    if (index.position == limit) {
      complete = false;
      break;
    }
    const bool line_end_waits = marks_.size() > mark_ + 1 && data()[marks_[marks_.size() - 1]] != dialect.delimiter;
    index.advance(STRIP_BYTES, marks_);
    if (!line_end_waits) read_regular_records<true>(index, stop);
  }

  line_breaks = index.line_breaks - count_line_breaks(data() + end, data() + index.position);
  has_quotes = index.has_quotes && dialect.quote;
  const bool has_extra_bytes = dialect.skip_spaces || dialect.escape || index.has_spaced_quotes;
  needs_cleaning = has_extra_bytes || !dialect.null_values.empty();
  only_markers = needs_cleaning && !has_extra_bytes;
  verbatim = index.canonical && (!needs_cleaning || only_markers) && short_rows_.empty();
  for (const std::string& marker : dialect.null_values) {
    marker_sizes_[static_cast<unsigned char>(marker[0])] |= 1ULL << (marker.size() & 63);
  }
  pad_short_rows();
}

// Takes records until one needs a closer look. In most files, that is all but the last record of a strip.
//
// A hasty reading, used on a new strip, looks only at the last mark of each record. It is valid if those marks and the
// ones left over account for all the strip's line ends, because no line end then lies within a record.
template <bool Hasty>
void Cells::read_regular_records(const Index& index, uint32_t stop) {
  if (!index.valid_utf8 || quote_fault_ < index.text_after_quote.size() || dialect.skip_spaces) return;
  if (dialect.headers.size() > 1 || (dialect.width == 1 && !dialect.comment.empty())) return;
  const HeaderEnd header_end = dialect.headers.empty() ? HeaderEnd() : HeaderEnd(dialect.headers[0], dialect);
  const char* const bytes = data();
  const char delimiter = dialect.delimiter;
  const uint32_t width = dialect.width + dialect.trailing_delimiter;
  const bool trailing = dialect.trailing_delimiter;
  const uint32_t* const marks = marks_.data();
  const size_t mark_count = marks_.size();
  if (mark_count - mark_ <= width + 1) return;

  rows_.reserve(rows_.size() + (mark_count - mark_) / width);
  uint32_t* row = rows_.data() + rows_.size();
  size_t mark = mark_, lf_marks = 0;
  // One more mark must be known, in case it is the LF of a CRLF.
  while (mark + width + 1 < mark_count) {
    const uint32_t* cell = marks + mark;
    const uint32_t from = cell[0] + 1, to = cell[width];
    char stray = 0;
    for (uint32_t i = 1; !Hasty && i < width; ++i) stray |= bytes[cell[i]] ^ delimiter;
    if (from >= stop || stray || bytes[to] == delimiter) break;
    if (to - from < width || to - from > MAX_RECORD_BYTES) break;
    if (trailing && to != cell[width - 1] + 1) break;
    if (__builtin_expect(header_end.is_at(bytes, to), 0) && repeats_header({bytes + from, to - from})) break;
    *row++ = mark;
    // The processor predicts this branch, and so starts the next record before this one's bytes are loaded.
    if (__builtin_expect((load<uint16_t>(bytes + to) == CRLF) != lf_marks, 0)) lf_marks ^= 1;
    mark += width + lf_marks;
  }
  if (Hasty) {
    const size_t records = row - rows_.data() - rows_.size();
    size_t line_marks = mark - mark_ - records * (width - 1);
    for (size_t left = mark + 1; left < mark_count; ++left) line_marks += bytes[marks[left]] != delimiter;
    if (line_marks != index.line_marks) return;
  }
  rows_.resize(row - rows_.data());
  mark_ = mark;
  end = marks[mark] + 1;
}

// Reads one record of any shape. Returns false if its end has not been indexed yet.
bool Cells::read_record(const Index& index, bool final) {
  const bool input_ends = final && index.position == index.limit;
  uint32_t last = std::max(searched_, mark_ + 1);
  while (last < marks_.size() && data()[marks_[last]] == dialect.delimiter) ++last;
  searched_ = last;

  if (last == marks_.size()) {
    if (!input_ends) return false;
    if (index.inside || index.escaped == index.limit) {
      const bool too_long = index.limit - end > MAX_RECORD_BYTES;
      add_bad_record(too_long ? Damage::TooLong : Damage::UnclosedQuote, index.limit,
                     too_long ? end : marks_[last - 1] + 1);
    } else {
      marks_.push_back(index.limit);
      judge(index, last);
    }
    end = index.limit;
    return true;
  }

  const uint32_t line_end = marks_[last];
  const bool is_cr = data()[line_end] == '\r', at_edge = line_end + 1 == index.position;
  if (is_cr && at_edge && !input_ends) return false;
  judge(index, last);
  mark_ = last + (is_cr && !at_edge && data()[line_end + 1] == '\n');
  end = marks_[mark_] + 1;
  return true;
}

// Classifies the record from `mark_` to `last_mark` as good, blank or bad.
void Cells::judge(const Index& index, uint32_t last_mark) {
  const uint32_t to = marks_[last_mark];
  const uint32_t cells = last_mark - mark_;
  const std::vector<uint32_t>& quote_faults = index.text_after_quote;
  const size_t first_fault = quote_fault_;
  while (quote_fault_ < quote_faults.size() && quote_faults[quote_fault_] < to) ++quote_fault_;
  // The index cannot validate a UTF-8 sequence that is cut off at the end of its last block.
  const bool suspect = !index.valid_utf8 || index.continuations;
  const uint32_t invalid = suspect ? end + find_invalid_utf8({data() + end, to - end}) : to;

  if (to - end > MAX_RECORD_BYTES) return add_bad_record(Damage::TooLong, end, end);
  const std::string_view record(data() + end, to - end);
  const std::string& comment = dialect.comment;
  if (!comment.empty() && record.substr(0, comment.size()) == comment) return void((++comments, ++skipped));
  if (repeats_header(record)) return void((++repeated_headers, ++skipped));
  if (invalid < to) return add_bad_record(Damage::Encoding, to, invalid);
  if (first_fault < quote_fault_) return add_bad_record(Damage::TextAfterQuote, to, quote_faults[first_fault]);
  if (is_blank(last_mark)) return void(++skipped);

  bool fits = cells == dialect.width;
  if (dialect.trailing_delimiter) {
    const uint32_t from = marks_[last_mark - 1] + 1;
    std::string_view extra(data() + from, to - from);
    while (dialect.skip_spaces && !extra.empty() && extra[0] == ' ') extra.remove_prefix(1);
    fits = cells == dialect.width + 1 && extra.empty();
  }
  if (!fits) {
    if (!dialect.pad_short_rows || cells > dialect.width) return add_bad_record(Damage::CellCount, to, end, cells);
    short_rows_.emplace_back(rows_.size(), cells);
  }
  rows_.push_back(mark_);
}

// Files that were joined may each have begun with a byte order mark, and may spell the header in their own way.
// `HeaderEnd` has a say here too, so that a record is judged alike on the fast path and the slow one.
bool Cells::repeats_header(std::string_view record) const {
  if (record.substr(0, BOM.size()) == BOM) record.remove_prefix(BOM.size());
  return std::any_of(dialect.headers.begin(), dialect.headers.end(), [&](const std::string& header) {
    return record == header || (has_same_names(record, header, dialect.quote.value_or(' ')) &&
                                HeaderEnd(header, dialect).is_at(record.data(), record.size()));
  });
}

std::optional<size_t> Cells::first_merged_row() const {
  if (!has_quotes || dialect.width == 1 || dialect.pad_short_rows) return std::nullopt;
  if (line_breaks + (end > begin && data()[end - 1] != '\n') <= height() + skipped) return std::nullopt;
  for (size_t row = 0; row < height(); ++row) {
    if (is_merged(row)) return row;
  }
  return std::nullopt;
}

// Text often holds commas and semicolons. With those, no space may follow one as it does in prose, and where there are
// few the lines must also agree on which cells are numbers.
bool Cells::is_merged(size_t row) const {
  if (record(row).find('\n') == std::string_view::npos) return false;
  std::string text(record(row));
  for (uint32_t column = 0; column < dialect.width; ++column) {  // Quotes that close on their own line are not stray.
    const std::string_view cell = grid().cell(row, column);
    const auto from = text.begin() + (cell.data() - record(row).data());
    if (cell.find('\n') == cell.npos) std::replace(from, from + cell.size(), dialect.delimiter, '_');
  }
  const auto fits = [&](std::string_view line) {
    return static_cast<size_t>(std::count(line.begin(), line.end(), dialect.delimiter)) + 1 == dialect.width;
  };
  const auto take = [](std::string_view& text, char mark) {
    const std::string_view part = text.substr(0, text.find(mark));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    return part;
  };
  std::string_view rest = text;
  const std::string_view first = take(rest, '\n');
  if (!fits(first)) return false;

  const bool is_punctuation = dialect.delimiter != '\t' && dialect.delimiter != '|';
  const bool has_few = std::count(rest.begin(), rest.end(), dialect.delimiter) < 4;
  while (!rest.empty()) {
    std::string_view line = take(rest, '\n'), model = first;
    if (!fits(line)) return false;
    while (is_punctuation && !line.empty()) {
      const std::string_view cell = take(line, dialect.delimiter), above = take(model, dialect.delimiter);
      if (cell.empty() || above.empty()) continue;
      if (cell[0] == ' ' && !dialect.skip_spaces) return false;
      if (has_few && above[0] != dialect.quote && starts_with_digit(cell) != starts_with_digit(above)) return false;
    }
  }
  return true;
}

std::vector<size_t> Cells::rows_with_words(uint32_t column, const std::vector<std::string>& words) const {
  const std::unordered_set<std::string_view> wanted(words.begin(), words.end());
  std::vector<uint32_t> starts;
  for (const std::string& each : words) {
    if (each.size() > 4 && each.back() == '*') starts.push_back(load<uint32_t>(each.data()) | uint32_t(CASE_BITS));
  }
  const char quote = dialect.quote.value_or(' ');
  const Grid cells = grid();
  std::vector<size_t> found;
  std::string word;
  for (size_t row = 0, count = height(); row < count; ++row) {
    const std::string_view cell = cells.cell(row, column);
    const bool has_value = !cell.empty() && (is_digit(cell[0]) | is_digit(cell[cell.size() > 1]));
    if (has_value) {
      if (!column) continue;
      const std::string_view before = cells.cell(row, column - 1);
      if (!before.empty() && (before.size() != 2 || before[0] != quote)) continue;
    }
    const std::string_view text = record(row);
    size_t first = 0;
    while (first < text.size() && !is_letter(text[first]) && !is_digit(text[first])) ++first;
    if (first + 4 <= text.size() &&
        std::count(starts.begin(), starts.end(), load<uint32_t>(text.data() + first) | uint32_t(CASE_BITS))) {
      found.push_back(row);
      continue;
    }
    if (has_value || cell.empty() || is_digit(cell.back()) || std::any_of(text.begin(), text.end(), is_digit)) continue;
    for (size_t at = 0; at < text.size(); ++at) {
      for (word.clear(); at < text.size() && is_letter(text[at]); ++at) word += text[at] | (text[at] & 0x80 ? 0 : 0x20);
      if (!wanted.count(word)) continue;
      found.push_back(row);
      break;
    }
  }
  return found;
}

// A line of empty unquoted cells, or of spaces alone, is not a record.
bool Cells::is_blank(uint32_t last_mark) const {
  const bool spaces_are_blank = dialect.skip_spaces || (last_mark - mark_ == 1 && dialect.width > 1);
  return std::all_of(data() + end, data() + marks_[last_mark],
                     [&](char byte) { return byte == dialect.delimiter || (spaces_are_blank && byte == ' '); });
}

void Cells::add_bad_record(Damage damage, uint32_t record_end, uint32_t at, uint32_t cells) {
  const BadRecord* previous = bad_records.empty() ? nullptr : &bad_records.back();
  const uint32_t line =
      (previous ? previous->line : 0) + count_line_breaks(data() + (previous ? previous->begin : begin), data() + end);
  bad_records.push_back(
      {damage, end, record_end, at, cells, line, line + count_line_breaks(data() + end, data() + at)});
}

// Gives each short row marks of its own, with the last one repeated, which `Grid::cell` reads as empty cells.
void Cells::pad_short_rows() {
  for (const auto& [row, cells] : short_rows_) {
    const size_t first = marks_.size();
    if (first + dialect.width >= UINT32_MAX) throw std::length_error("too many short rows to pad in one chunk");
    for (uint32_t i = 0; i <= dialect.width; ++i) marks_.push_back(marks_[rows_[row] + std::min(i, cells)]);
    rows_[row] = first;
  }
}

std::string_view Cells::clean(std::string_view cell, Buffer& scratch) const {
  while (dialect.skip_spaces && !cell.empty() && cell[0] == ' ') cell.remove_prefix(1);
  const bool quoted = cell.size() >= 2 && cell[0] == dialect.quote;
  if (quoted) cell = cell.substr(1, cell.find_last_not_of(' ') - 1);

  if ((quoted && holds(cell, *dialect.quote)) || (dialect.escape && holds(cell, *dialect.escape))) {
    scratch.resize(cell.size());
    const char escape = dialect.escape ? *dialect.escape : *dialect.quote;
    cell = unescape(cell, quoted ? *dialect.quote : escape, escape, scratch.data());
  }
  return without_marker(cell);
}

void Cells::find_lines(int64_t* out) const {
  const bool ends_in_break = end > begin && (data()[end - 1] == '\n' || data()[end - 1] == '\r');
  const bool one_line_each = line_breaks + !ends_in_break == height() && bad_records.empty() && !dialect.escape;
  uint32_t line = 0, from = begin;
  for (size_t row = 0; row < height(); ++row) {
    if (one_line_each) {
      out[row] = row;
      continue;
    }
    const uint32_t to = marks_[rows_[row]] + 1;
    out[row] = line += count_line_breaks(data() + from, data() + to);
    from = to;
  }
}

}  // namespace brewery
