#include "encode.hpp"

#include <cctype>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "floats.hpp"

namespace brewery {
namespace {

constexpr size_t GUESS_LIMIT_BYTES = 24 << 20;
constexpr size_t MAX_BLOCK_ROWS = 128;

// How one or more fields are written, from the cheapest way to the most general.
enum class Way { Run, MarkedRun, SwappedRun, Cell, CleanedCell, Int, Float, Decimal, Value, QuotedValue, Text };

struct Part {
  Way way;
  uint32_t first, last;
  const Lent* values;
  Kind kind;
  std::optional<int> offset_min;
  std::unique_ptr<FloatPrinter> floats = nullptr;
  std::unique_ptr<Buffer> scratch = std::make_unique<Buffer>();
};

// Whether every marker of a missing value is short, and stands in a file as it is, without quotes.
bool has_bare_markers(const Dialect& dialect) {
  const std::string special = {dialect.delimiter, dialect.quote.value_or('\n'), '\n', '\r'};
  return std::all_of(dialect.null_values.begin(), dialect.null_values.end(), [&](const std::string& marker) {
    return marker.size() <= 16 && marker.find_first_of(special) == marker.npos;
  });
}

// False only if no cell of a padded run is this marker. It looks for the marker's ends, where a cell ends.
bool may_hold(std::string_view run, std::string_view marker, char delimiter) {
  if (marker.empty() || run.size() < marker.size()) return false;
  const Bytes16 first = repeat(marker.front()), last = repeat(marker.back()), end = repeat(delimiter);
  const size_t final_at = run.size() - marker.size();
  uint32_t found = run[final_at] == marker.front() && run.back() == marker.back();
  for (size_t at = 0; at < final_at; at += 16) {
    const char* const bytes = run.data() + at;
    const uint32_t matches = bits_of((load<Bytes16>(bytes) == first) & (load<Bytes16>(bytes + marker.size()) == end) &
                                     (load<Bytes16>(bytes + marker.size() - 1) == last));
    found |= matches & ((1 << std::min<size_t>(final_at - at, 16)) - 1);
  }
  return found;
}

std::vector<Part> plan_parts(const Cells* cells, size_t height, const std::vector<Field>& fields, const Style& style) {
  // Values are printed with these characters, so any of them as a delimiter or quote needs the general way.
  auto is_in_values = [](char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) || std::strchr("+-.: ", byte);
  };
  const bool plain_values = style.decimal == '.' && !is_in_values(style.delimiter) && !is_in_values(style.quote) &&
                            !is_in_values(style.escape.value_or(style.quote));
  const bool same_quotes = cells && cells->dialect.quote == style.quote && !style.escape && !style.quote_text;
  const bool same_quoting = same_quotes && !cells->needs_cleaning;
  const bool verbatim = same_quotes && cells->verbatim && cells->dialect.delimiter == style.delimiter;

  const Way for_cells = verbatim && same_quoting                                ? Way::Run
                        : verbatim && has_bare_markers(cells->dialect)          ? Way::MarkedRun
                        : same_quoting && cells->verbatim && !cells->has_quotes ? Way::SwappedRun
                        : same_quoting                                          ? Way::Cell
                                                                                : Way::CleanedCell;

  std::vector<Part> parts;
  for (const Field& field : fields) {
    if (field.values) {
      if (field.values->length() != height) throw std::invalid_argument("columns differ in length");
      const Kind kind = kind_of(*field.values);
      const Way way = kind == Kind::Str       ? Way::Text
                      : !plain_values         ? Way::QuotedValue
                      : kind == Kind::Int     ? Way::Int
                      : kind == Kind::Float   ? Way::Float
                      : kind == Kind::Decimal ? Way::Decimal
                                              : Way::Value;
      parts.push_back({way, 0, 0, field.values, kind, field.offset_min});
      if (way == Way::Float) parts.back().floats.reset(new FloatPrinter(field.values->values<double>(), height));
    } else if (!cells || field.column >= cells->dialect.width) {
      throw std::out_of_range("no such column");
    } else if (!parts.empty() && parts.back().way <= Way::SwappedRun && parts.back().last + 1 == field.column) {
      ++parts.back().last;
    } else {
      parts.push_back({for_cells, field.column, field.column, nullptr, Kind::Str, std::nullopt});
    }
  }
  return parts;
}

class Quoter {
 public:
  explicit Quoter(const Style& style)
      : style_(style), delimiter_(repeat(style.delimiter)), quote_(repeat(style.quote)),
        escape_(repeat(style.escape.value_or(style.quote))), always_(style.quote_text) {}

  // Copies padded text, and says whether it may stand without quotes.
  bool copy_plain(char* out, std::string_view text) const {
    uint32_t found = 0;
    size_t at = 0;
    for (; at + 16 < text.size(); at += 16) found |= copy_block(out + at, text.data() + at);
    return !(found | (copy_block(out + at, text.data() + at) & ((1 << (text.size() - at)) - 1)));
  }

  char* put_padded(char* out, std::string_view text) const {
    return copy_plain(out, text) && !always_ ? out + text.size() : put_quoted(out, text);
  }

  char* put_lent(char* out, const Lent& column, size_t row) const {
    const std::string_view text = column.text(row);
    uint32_t found = 0;
    if (text.size() <= TextView::INLINE_BYTES) {
      found = special(load<Bytes16>(column.values<TextView>() + row)) >> 4 & ((1 << text.size()) - 1);
      std::memcpy(out, text.data(), TextView::INLINE_BYTES);
    } else if (text.size() < 16) {
      // The last block of such text overlaps its first, so that nothing past its end is read.
      using Words = uint64_t __attribute__((vector_size(16)));
      const Words ends = {load<uint64_t>(text.data()), load<uint64_t>(text.data() + text.size() - 8)};
      found = special(reinterpret_cast<Bytes16>(ends));
      store(out, ends[0]);
      store(out + text.size() - 8, ends[1]);
    } else {
      const size_t last = text.size() - 16;
      for (size_t at = 0; at < last; at += 16) found |= copy_block(out + at, text.data() + at);
      found |= copy_block(out + last, text.data() + last);
    }
    return found || always_ ? put_quoted(out, text) : out + text.size();
  }

  char* put_quoted(char* out, std::string_view text) const {
    const char quote = style_.quote, escape = style_.escape.value_or(quote);
    *out++ = quote;
    if (escape == quote) {
      for (size_t at; (at = text.find(quote)) != text.npos; text.remove_prefix(at + 1)) {
        out = std::copy_n(text.data(), at + 1, out);
        *out++ = quote;
      }
      out = std::copy(text.begin(), text.end(), out);
    } else {
      for (const char byte : text) {
        *out = escape;
        out += (byte == quote) | (byte == escape);
        *out++ = byte;
      }
    }
    *out++ = quote;
    return out;
  }

 private:
  uint32_t special(Bytes16 bytes) const {
    return bits_of((bytes == delimiter_) | (bytes == quote_) | (bytes == escape_) | (bytes == repeat('\n')) |
                   (bytes == repeat('\r')));
  }

  uint32_t copy_block(char* out, const char* text) const {
    const Bytes16 bytes = load<Bytes16>(text);
    store(out, bytes);
    return special(bytes);
  }

  const Style& style_;
  const Bytes16 delimiter_, quote_, escape_;
  const bool always_;
};

char* put_run(char* out, std::string_view run) {
  typedef char Bytes32 __attribute__((vector_size(32), aligned(1), may_alias));  // Clang drops `aligned` in a `using`.
  size_t at = 0;
  do {
    *reinterpret_cast<Bytes32*>(out + at) = *reinterpret_cast<const Bytes32*>(run.data() + at);
  } while ((at += 32) < run.size());
  return out + run.size();
}

// Copies a run of unquoted cells with another delimiter. Returns false if a cell holds that one, and so needs quotes.
bool swap_delimiters(char* out, std::string_view run, char from, char to) {
  uint32_t found = 0;
  for (size_t at = 0; at < run.size(); at += 16) {
    const Bytes16 bytes = load<Bytes16>(run.data() + at);
    found |= bits_of(bytes == repeat(to)) & ((1 << std::min<size_t>(run.size() - at, 16)) - 1);
    store(out + at, bytes ^ ((bytes == repeat(from)) & repeat(from ^ to)));
  }
  return !found;
}

// A cell that was quoted as the output quotes: it keeps its quotes if it needs them, and otherwise sheds them.
char* put_cell(char* out, std::string_view cell, char quote, const Quoter& quoter) {
  if (cell.empty() || cell[0] != quote) return quoter.put_padded(out, cell);
  const std::string_view inner(cell.data() + 1, cell.size() - 2);
  return quoter.copy_plain(out, inner) ? out + inner.size() : put_run(out, cell);
}

char* put_quoted_value(char* out, const Part& part, size_t row, const Style& style, const Quoter& quoter) {
  char text[MAX_VALUE_BYTES + PADDING] = {};
  char* end = print_value(text, part.kind, *part.values, row, part.offset_min);
  if (part.kind == Kind::Float || part.kind == Kind::Decimal) std::replace(text, end, '.', style.decimal);
  const std::string_view value(text, end - text);
  return quoter.copy_plain(out, value) ? out + value.size() : quoter.put_quoted(out, value);
}

// What one part writes in one row. The text is padded.
struct Span {
  const char* data;
  size_t size;
};

// Makes the spans of one part for a block of rows. Each way of writing has its own tight loop.
class Spanner {
 public:
  Spanner(const Cells* cells, Rows rows, const Style& style)
      : cells_(cells), grid_(cells ? cells->grid() : Cells::Grid{}), rows_(rows), style_(style), quoter_(style) {}

  // Fills every `stride`th span, and returns their total size.
  size_t fill(Part& part, size_t first, size_t count, Span* spans, size_t stride) {
    const Cells::Grid grid = grid_;
    const Rows rows = rows_;
    const uint32_t column = part.first, last = part.last;
    size_t total = 0;
    auto each = [&](auto span_at) {
      for (size_t i = 0; i < count; ++i) {
        const std::string_view text = span_at(first + i);
        spans[i * stride] = {text.data(), text.size()};
        total += text.size();
      }
      return total;
    };
    auto printed = [&](size_t room, auto put) {
      part.scratch->reserve(room);
      char* at = part.scratch->data();
      return each([&](size_t i) {
        char* const from = std::exchange(at, put(at, i));
        return std::string_view(from, at - from);
      });
    };
    auto values = [&](size_t room, auto put) {
      const Lent& column = *part.values;
      if (!column.has_nulls()) return printed(room, put);
      return printed(room, [&](char* at, size_t i) { return column.is_null(i) ? at : put(at, i); });
    };

    const size_t value_room = count * 2 * MAX_VALUE_BYTES;
    size_t text_room = 2 * count;
    switch (part.way) {
      case Way::Run: return each([&](size_t i) { return grid.run(rows[i], column, last); });
      case Way::MarkedRun: {
        for (size_t i = first; i < first + count; ++i) text_room += grid.run(rows[i], column, last).size();
        part.scratch->reserve(text_room);
        const Dialect& dialect = cells_->dialect;
        return each([&, at = part.scratch->data()](size_t i) mutable {
          const std::string_view run = grid.run(rows[i], column, last);
          auto is_in_run = [&](const std::string& marker) { return may_hold(run, marker, dialect.delimiter); };
          if (std::none_of(dialect.null_values.begin(), dialect.null_values.end(), is_in_run)) return run;
          char* const from = at;
          for (uint32_t cell = column; cell <= last; *at++ = dialect.delimiter, ++cell) {
            at = put_run(at, cells_->without_marker(grid.run(rows[i], cell, cell)));
          }
          return std::string_view(from, at - from - 1);
        });
      }
      case Way::SwappedRun:
        for (size_t i = first; i < first + count; ++i) text_room += 3 * grid.run(rows[i], column, last).size();
        return printed(text_room, [&, from = cells_->dialect.delimiter, to = style_.delimiter](char* at, size_t i) {
          const std::string_view run = grid.run(rows[i], column, last);
          if (swap_delimiters(at, run, from, to)) return at + run.size();
          for (uint32_t cell = column; cell <= last; *at++ = to, ++cell) {
            const std::string_view text = grid.cell(rows[i], cell);
            at = quoter_.put_padded(at, text);
          }
          return at - 1;
        });
      case Way::Cell:
      case Way::CleanedCell:
        for (size_t i = first; i < first + count; ++i) text_room += 2 * grid.cell(rows[i], column).size();
        if (part.way == Way::Cell) {
          const char quote = style_.quote;
          return printed(text_room, [&](char* at, size_t i) {
            return put_cell(at, grid.cell(rows[i], column), quote, quoter_);
          });
        }
        return printed(text_room, [&](char* at, size_t i) {
          const std::string_view text = cells_->value(grid.cell(rows[i], column), cleaned_);
          return text.empty() ? at : quoter_.put_padded(at, text);
        });
      case Way::Text:
        for (size_t i = first; i < first + count; ++i) {
          if (!part.values->is_null(i)) text_room += 2 * size_t{part.values->values<TextView>()[i].length};
        }
        return values(text_room, [&, text = part.values](char* at, size_t i) { return quoter_.put_lent(at, *text, i); });
      case Way::Int:
        if (!part.values->has_nulls() && spell_short(part, first, count)) {
          return each([text = part.scratch->data(), first](size_t i) {
            const char* const digits = text + 8 * (i - first);
            const int zeros = __builtin_ctzll((load<uint64_t>(digits) ^ word::ZEROS) | 1ULL << 56) / 8;
            return std::string_view(digits + zeros, 8 - zeros);
          });
        }
        return values(value_room, [ints = part.values->values<int64_t>()](char* at, size_t i) {
          return print_int(at, ints[i]);
        });
      case Way::Float:
        return values(value_room, [floats = part.floats.get()](char* at, size_t i) { return floats->print(at, i); });
      case Way::Decimal: {
        const Int128* const counts = part.values->values<Int128>();
        return values(value_room, [counts, scale = part.values->scale](char* at, size_t i) {
          return print_decimal(at, load<Int128>(counts + i), scale);
        });
      }
      case Way::Value:
        return values(value_room, [&](char* at, size_t i) {
          return print_value(at, part.kind, *part.values, i, part.offset_min);
        });
      default:
        return values(value_room, [&](char* at, size_t i) { return put_quoted_value(at, part, i, style_, quoter_); });
    }
  }

 private:
  // If every int is from 0 to 10^8, writes eight digits for each to the part's scratch.
  static bool spell_short(Part& part, size_t first, size_t count) {
    constexpr size_t STEP = 16;
    const uint64_t* const ints = part.values->values<uint64_t>() + first;
    uint32_t shorts[MAX_BLOCK_ROWS];
    uint64_t any_long = 0;
    for (size_t i = 0; i < count; ++i) {
      shorts[i] = ints[i];
      any_long |= ints[i] | (word::E8 - 1 - ints[i]);
    }
    if (any_long >> 32) return false;
    std::fill(shorts + count, shorts + (count + STEP - 1) / STEP * STEP, 0);
    part.scratch->reserve(8 * MAX_BLOCK_ROWS);
    for (size_t i = 0; i < count; i += STEP) word::spell<STEP>(shorts + i, part.scratch->data() + 8 * i);
    return true;
  }

  const Cells* const cells_;
  const Cells::Grid grid_;
  const Rows rows_;
  const Style& style_;
  const Quoter quoter_;
  Buffer cleaned_;
};

}  // namespace

void encode(const Cells* cells, Rows rows, const std::vector<Field>& fields, const Style& style, Buffer& out,
            size_t* ends) {
  if (fields.empty() || style.line_end.empty() || style.line_end.size() > 2) {
    throw std::invalid_argument("a record needs a field and a line end of one or two bytes");
  }
  std::vector<Part> parts = plan_parts(cells, rows.size(), fields, style);
  Spanner spanner(cells, rows, style);
  const size_t width = parts.size(), block = std::clamp<size_t>(1024 / width, 32, MAX_BLOCK_ROWS);
  std::vector<Span> spans(block * width);

  vectorised([&] {
    const char delimiter = style.delimiter, quote = style.quote;
    const uint16_t line_end = load<uint16_t>(style.line_end.c_str());
    const size_t line_end_bytes = style.line_end.size(), empty_row_bytes = style.mark_empty_rows ? fields.size() : 0;
    for (size_t first = 0; first < rows.size(); first += block) {
      const size_t count = std::min(block, rows.size() - first);
      size_t room = count * (width + 3);
      for (size_t i = 0; i < width; ++i) room += spanner.fill(parts[i], first, count, spans.data() + i, width);
      // The buffer is sized from the first block, so that it seldom has to grow.
      if (!first) out.reserve(out.size() + std::min(room * (rows.size() / count + 1) * 9 / 8, GUESS_LIMIT_BYTES));
      out.reserve(out.size() + room);

      char* const start = out.data();
      char* at = start + out.size();
      const Span* span = spans.data();
      for (size_t row = first; row < first + count; ++row) {
        char* const row_start = at;
        for (const Span* const row_end = span + width; span < row_end; ++span) {
          at = put_run(at, {span->data, span->size});
          *at++ = delimiter;
        }
        if (static_cast<size_t>(at - row_start) == empty_row_bytes) {
          at[0] = at[1] = delimiter;
          row_start[0] = row_start[1] = quote;
          at += 2;
        }
        store(at - 1, line_end);
        at += line_end_bytes - 1;
        if (ends) ends[row] = at - start;
      }
      out.resize(at - start);
    }
  });
}

Column encode_records(const Cells* cells, Rows rows, const std::vector<Field>& fields, const Style& style) {
  const auto text = std::make_shared<Buffer>();
  Padded<size_t> bounds(rows.size() + 1);
  bounds[0] = 0;
  encode(cells, rows, fields, style, *text, bounds.data() + 1);
  return cut_text(text, bounds, style.line_end.size());
}

std::vector<size_t> encode_groups(const Cells* cells, Rows rows, const std::vector<Field>& fields, const Style& style,
                                  const Lent& groups, uint32_t count, Buffer& out) {
  if (groups.length() != rows.size()) throw std::invalid_argument("columns differ in length");
  const uint32_t* const ids = checked_indices(groups, count, "group");
  const bool are_grouped = std::is_sorted(ids, ids + rows.size());
  Buffer records;
  Padded<size_t> bounds(rows.size() + 1);
  size_t* const starts = bounds.data();
  starts[0] = 0;
  encode(cells, rows, fields, style, are_grouped ? out : records, starts + 1);

  std::vector<size_t> offsets(size_t{count} + 1);
  for (size_t i = 0; i < rows.size(); ++i) offsets[size_t{ids[i]} + 1] += starts[i + 1] - starts[i];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (are_grouped) return offsets;
  out.resize(records.size());

  struct Room {
    char *at, *end;
  };
  std::vector<Room> rooms(count);
  for (size_t id = 0; id < count; ++id) rooms[id] = {out.data() + offsets[id], out.data() + offsets[id + 1]};
  const char* const input = records.data();
  for (size_t i = 0; i < rows.size(); ++i) {
    Room& room = rooms[ids[i]];
    const size_t size = starts[i + 1] - starts[i];
    char* const at = std::exchange(room.at, room.at + size);
    // A copy of fixed size is quicker, and the group's next record overwrites the excess.
    if (size <= PADDING && static_cast<size_t>(room.end - at) >= PADDING) std::memcpy(at, input + starts[i], PADDING);
    else std::memcpy(at, input + starts[i], size);
  }
  return offsets;
}

}  // namespace brewery
