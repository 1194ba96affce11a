// The scanner and the encoder, on CSV that is well formed, damaged or mere noise.
#include <tuple>

#include "encode.hpp"
#include "fuzz.hpp"
#include "index.hpp"

namespace brewery::fuzz {
namespace {

using Record = std::vector<std::string>;

// All that a scan tells its caller, with lines counted from the start of the input.
struct Reading {
  void add(const Cells& cells) {
    std::vector<int64_t> starts(cells.height());
    cells.find_lines(starts.data());
    Buffer scratch;
    for (size_t row = 0; row < cells.height(); ++row) {
      Record& record = records.emplace_back();
      for (uint32_t column = 0; column < cells.dialect.width; ++column) {
        record.emplace_back(cells.value(cells.grid().cell(row, column), scratch));
      }
      const std::string_view raw = cells.record(row);
      CHECK(find_invalid_utf8(raw) == raw.size());
      lines.push_back(line_breaks + starts[row]);
    }
    for (const BadRecord& bad : cells.bad_records) {
      CHECK(cells.begin <= bad.begin && bad.begin <= bad.at && bad.at <= bad.end && bad.end <= cells.end);
      faults.emplace_back(bad.damage, bad.begin, bad.end, bad.at, line_breaks + bad.line, line_breaks + bad.fault_line);
    }
    CHECK(cells.line_breaks == count_line_breaks(cells.data() + cells.begin, cells.data() + cells.end));
    CHECK(cells.first_merged_row().value_or(0) <= cells.height());
    for (size_t row : cells.rows_with_words(0, {"", "a"})) CHECK(cells.record(row).find('1') == std::string_view::npos);
    CHECK(cells.rows_with_words(cells.dialect.width - 1, {"*", "aaaa*"}).size() <= cells.height());
    line_breaks += cells.line_breaks;
    skipped += cells.skipped;
  }

  auto all() const { return std::tie(records, lines, faults, line_breaks, skipped); }

  std::vector<Record> records;
  std::vector<int64_t> lines;
  std::vector<std::tuple<Damage, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t>> faults;
  uint32_t line_breaks = 0, skipped = 0;
};

Dialect make_dialect(Random& random) {
  Dialect dialect;
  dialect.width = 1 + random.size(4);
  if (random.one_in(3)) dialect.delimiter = random.pick({';', '\t', '|'});
  if (random.one_in(6)) dialect.quote = random.pick<std::optional<char>>({'\'', std::nullopt});
  if (random.one_in(6)) dialect.escape = '\\';
  if (random.one_in(8)) dialect.null_values = {"a", "12"};
  dialect.skip_spaces = random.one_in(8);
  dialect.trailing_delimiter = random.one_in(6);
  dialect.pad_short_rows = random.one_in(6);
  return dialect;
}

Style make_style(Random& random, const Dialect& dialect) {
  Style style;
  style.delimiter = random.one_in(4) ? random.pick({',', ';', ' ', '-', ':', '.'}) : dialect.delimiter;
  style.quote = random.one_in(8) ? '\'' : '"';
  if (random.one_in(8)) style.escape = '\\';
  style.line_end = random.pick({"\n", "\r\n", "\r"});
  style.quote_text = random.one_in(8);
  return style;
}

std::string make_text(Random& random, bool plain) {
  std::string text;
  for (size_t count = random.size(random.one_in(50) ? 8 : 4); count; --count) {
    text += plain || !random.one_in(4) ? random.pick({"a", "12", "word", "é", "€", "😀", "."})
                                       : random.pick({",", ";", "\t", "|", "\"", "'", "\\", " ", "\n", "\r", "\r\n"});
  }
  return text;
}

std::string make_cell(Random& random, const Dialect& dialect, bool tidy) {
  const std::string text = make_text(random, !dialect.quote || !random.one_in(4));
  if (!dialect.quote) return text;
  const std::string special = {dialect.delimiter, *dialect.quote, dialect.escape.value_or('\n'), '\n', '\r'};
  if (text.find_first_of(special) == text.npos && (tidy || !random.one_in(4))) return text;
  std::string cell(1, *dialect.quote);
  for (const char byte : text) {
    if (byte == dialect.quote || byte == dialect.escape) cell += byte;
    cell += byte;
  }
  return cell + *dialect.quote;
}

std::shared_ptr<Buffer> make_input(Random& random, const Dialect& dialect) {
  const bool tidy = random.one_in(2);
  std::string text;
  for (const size_t size = random.size(random.one_in(20) ? 15 : 10); text.size() < size;) {
    for (uint32_t column = 0; column < dialect.width; ++column) {
      text += make_cell(random, dialect, tidy) + dialect.delimiter;
    }
    if (!dialect.trailing_delimiter) text.pop_back();
    text += random.pick({"\n", "\n", "\r\n", "\r"});
  }
  if (random.one_in(4) && !text.empty()) text.pop_back();
  for (size_t edits = random.size(random.one_in(8) ? 9 : 2); edits; --edits) {
    const char byte = random.one_in(6) ? random.bits() : random.pick({'"', '"', '\\', ' ', '\n', '\r', ','});
    text.replace(random.below(text.size() + 1), random.below(3), random.below(3), byte);
  }
  const auto buffer = std::make_shared<Buffer>(text.size());
  std::copy(text.begin(), text.end(), buffer->data());
  // What lies past the end must not matter.
  std::memset(buffer->data() + text.size(), random.pick({'"', '\n', ',', '\x80', '7'}), PADDING);
  return buffer;
}

Reading read_in_chunks(Random& random, const std::shared_ptr<Buffer>& input, const Dialect& dialect) {
  Reading reading;
  const size_t size = input->size();
  for (size_t begin = 0; begin < size;) {
    const size_t stop = std::min<size_t>(size, begin + 1 + random.size(14));
    const size_t limit = std::min<size_t>(size, stop + random.size(9));
    const Cells cells(input, dialect, begin, stop, limit, limit == size);
    CHECK(cells.complete == (cells.end >= stop) && cells.end <= limit);
    reading.add(cells);
    begin = cells.end;
  }
  return reading;
}

void check_groups(Random& random, const Cells& cells, Rows rows, const std::vector<Field>& fields, const Style& style) {
  Buffer plain, grouped;
  std::vector<size_t> bounds(rows.size() + 1);
  encode(&cells, rows, fields, style, plain, bounds.data() + 1);
  const auto records = lend(encode_records(&cells, rows, fields, style));
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string_view line(plain.data() + bounds[i], bounds[i + 1] - bounds[i]);
    CHECK(std::string(records->text(i)) + style.line_end == line);
  }
  std::vector<std::string> expected(1 + random.size(5));
  std::vector<uint32_t> ids;
  for (size_t i = 0; i < rows.size(); ++i) {
    expected[ids.emplace_back(random.below(expected.size()))].append(plain.data() + bounds[i],
                                                                     bounds[i + 1] - bounds[i]);
  }
  const auto offsets = encode_groups(&cells, rows, fields, style, *lend(format::ROWS, ids), expected.size(), grouped);
  CHECK(offsets.back() == grouped.size());
  for (size_t id = 0; id < expected.size(); ++id) {
    CHECK(expected[id] == std::string_view(grouped.data() + offsets[id], offsets[id + 1] - offsets[id]));
  }
}

void check_encoding(Random& random, const Cells& cells, const std::vector<Record>& records) {
  std::vector<uint32_t> picked(records.empty() ? 0 : random.below(records.size() + 2));
  for (uint32_t& row : picked) row = random.below(records.size());
  const auto lent_rows = lend(format::ROWS, picked);
  const Rows rows(cells.height(), random.one_in(2) ? lent_rows.get() : nullptr);

  // The same fields twice: with cells where they lie, and with every cell made into a column first.
  std::vector<Field> fields, built;
  std::vector<std::unique_ptr<Lent>> owners;
  std::vector<Record> expected(rows.size());
  uint32_t column = 0;
  for (size_t count = 1 + random.size(3); count; --count) {
    if (random.one_in(5)) {
      std::vector<int64_t> bits(rows.size());
      for (int64_t& value : bits) value = random.size(63) * random.pick({1, -1});
      const auto kind = random.pick({format::INT, format::FLOAT, format::BOOL, format::DATE, format::DATETIME});
      fields.push_back({owners.emplace_back(lend(kind, bits)).get(), random.pick<std::optional<int>>({{}, -90}), 0});
      built.push_back(fields.back());
      const auto texts = lend(print_column(*fields.back().values, fields.back().offset_min));
      for (size_t i = 0; i < rows.size(); ++i) expected[i].emplace_back(texts->text(i));
    } else {
      column = (random.one_in(3) ? random.below(cells.dialect.width) : column + 1) % cells.dialect.width;
      fields.push_back({nullptr, std::nullopt, column});
      built.push_back({owners.emplace_back(lend(read_column(cells, column, rows, {}).values)).get(), std::nullopt, 0});
      for (size_t i = 0; i < rows.size(); ++i) expected[i].push_back(records[rows[i]][column]);
      Dictionary dictionary;
      if (const auto codes = read_codes(dictionary, cells, column, rows, 1 + random.below(300))) {
        const auto texts = lend(decode_texts(dictionary, *lend(*codes)));
        const auto again = encode_texts(dictionary, *texts, 0);
        for (size_t i = 0; i < rows.size(); ++i) {
          CHECK(texts->text(i) == expected[i].back() && again->values<int64_t>()[i] == codes->values<int64_t>()[i]);
        }
      }
    }
  }

  const Style style = make_style(random, cells.dialect);
  const auto out = std::make_shared<Buffer>();
  Buffer from_columns;
  encode(&cells, rows, fields, style, *out);
  encode(nullptr, Rows(rows.size(), nullptr), built, style, from_columns);
  CHECK(std::string_view(out->data(), out->size()) == std::string_view(from_columns.data(), from_columns.size()));

  Dialect written;
  written.width = fields.size(), written.delimiter = style.delimiter;
  written.quote = style.quote, written.escape = style.escape;
  Reading again;
  again.add(Cells(out, written, 0, out->size(), out->size(), true));
  CHECK(again.records == expected && again.faults.empty() && !again.skipped);
  check_groups(random, cells, rows, fields, style);
}

}  // namespace

void scan_and_encode(Random& random) {
  const Dialect dialect = make_dialect(random);
  const auto input = make_input(random, dialect);
  const size_t size = input->size();
  const Reading chunked = [&] {
    use_instruction_set("baseline");
    return read_in_chunks(random, input, dialect);
  }();
  for (const std::string& name : instruction_sets()) {
    use_instruction_set(name);
    const Cells cells(input, dialect, 0, size, size, true);
    Reading whole;
    whole.add(cells);
    CHECK(cells.end == size && whole.all() == chunked.all());
    check_encoding(random, cells, whole.records);
  }

  // A brewer's guess at where a record starts may be anywhere, and what it reads from there must do no harm.
  const size_t begin = random.below(size + 1), limit = begin + random.below(size - begin + 1);
  const Cells guessed(input, dialect, begin, random.below(size + 1), limit, random.one_in(2));
  Reading reading;
  reading.add(guessed);
  check_encoding(random, guessed, reading.records);
}

}  // namespace brewery::fuzz
