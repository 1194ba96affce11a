#include "columns.hpp"

#include <stdexcept>

#include "floats.hpp"
#include "short_numbers.hpp"

namespace brewery {
namespace {

constexpr char NOTHING[PADDING] = {};

Column make_flags(size_t length) {
  Column flags(format::BOOL, length, length / 8 + 1);
  std::memset(flags.values<char>(), 0, length / 8 + 1);
  return flags;
}

void set_flag(Column& flags, size_t row, bool value) { flags.values<uint8_t>()[row / 8] |= value << row % 8; }

// Long text that lies in `input` is pointed at; any other is copied. Every text must be padded.
// An empty one is null, unless `is_missing` says otherwise of its row.
template <typename TextAt, typename IsMissing = bool (*)(size_t)>
Column build_text(size_t length, const std::shared_ptr<Buffer>& input, TextAt text_at,
                  IsMissing is_missing = [](size_t) { return true; }) {
  Column column(format::STR, length, length * sizeof(TextView));
  const auto copies = std::make_shared<Buffer>();
  column.buffers.insert(column.buffers.end(), {input, copies});
  TextView* const views = column.values<TextView>();
  const uintptr_t input_start = reinterpret_cast<uintptr_t>(input->data());
  static constexpr int8_t KEEP[32] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};

  for (size_t row = 0; row < length; ++row) {
    const std::string_view text = text_at(row);
    const uint32_t size = text.size();
    if (size == 0 && is_missing(row)) column.set_null(row);
    TextView& view = views[row];
    view.length = size;
    if (size <= TextView::INLINE_BYTES) {
      const int8_t* keep = KEEP + TextView::INLINE_BYTES - size;
      store(view.prefix, load<uint32_t>(text.data()) & load<uint32_t>(keep));
      store(reinterpret_cast<char*>(&view) + 8, load<uint64_t>(text.data() + 4) & load<uint64_t>(keep + 4));
      continue;
    }
    std::memcpy(view.prefix, text.data(), 4);
    const uintptr_t offset = reinterpret_cast<uintptr_t>(text.data()) - input_start;
    view.buffer = offset >= input->size();
    view.offset = view.buffer ? copies->size() : offset;
    if (view.buffer) {
      if (copies->size() + size > MAX_BUFFER_BYTES) throw std::length_error("a column holds more than 2 GB of text");
      copies->append(text.data(), size);
    }
  }
  return column;
}

// `marks` is the notation if the values are numbers, and otherwise null.
template <typename T, typename TextAt, typename Parse>
Cast build_values(std::string_view format, size_t length, const Notation* marks, TextAt text_at, Parse parse) {
  constexpr bool IS_FLAG = std::is_same_v<T, bool>;
  constexpr size_t BLOCK = ShortNumbers::BLOCK;
  Cast cast{IS_FLAG ? make_flags(length) : Column(format, length, length * sizeof(T)), std::nullopt, true, true};
  T* const values = cast.values.values<T>();
  bool canonical = true;
  auto read_one = [&](size_t row) {
    const std::string_view text = text_at(row);
    T value = {};
    const Parsed parsed = text.empty() ? Parsed::Missing : parse(text, value);
    if (__builtin_expect(parsed >= Parsed::Missing, 0)) {
      value = {};
      cast.values.set_null(row);
      cast.canonical &= text.empty();
      if (parsed == Parsed::Bad) set_flag(cast.bad ? *cast.bad : cast.bad.emplace(make_flags(length)), row, true);
    }
    canonical &= parsed != Parsed::Other;
    if constexpr (IS_FLAG) set_flag(cast.values, row, value);
    else values[row] = value;
  };

  size_t row = 0;
  if constexpr (sizeof(T) >= sizeof(uint64_t)) {
    vectorised([&] {
      ShortNumbers numbers;
      // Where most numbers are long, the fast path is wasted, so it is skipped for the next few blocks.
      for (size_t first = 0, pause = 0; marks && first + BLOCK <= length; row = first += BLOCK) {
        uint64_t unread = ~0ULL;
        if (pause) {
          --pause;
        } else {
          for (size_t i = 0; i < BLOCK; ++i) numbers.set(i, text_at(first + i));
          unread = numbers.read(*marks, values + first, canonical);
          pause = __builtin_popcountll(unread) > 40 ? 32 : 0;
        }
        for (; unread; unread &= unread - 1) read_one(first + __builtin_ctzll(unread));
      }
    });
  }
  for (; row < length; ++row) read_one(row);
  cast.values_canonical = canonical;
  cast.canonical &= canonical;
  return cast;
}

template <typename TextAt>
Cast build(size_t length, const Notation& notation, const std::shared_ptr<Buffer>& input, TextAt text_at) {
  auto with = [&](auto parse) { return [&, parse](auto text, auto& value) { return parse(text, notation, value); }; };
  switch (notation.kind) {
    case Kind::Int:
      return build_values<int64_t>(format::INT, length, &notation, text_at,
                                   [&](auto text, auto& value) { return parse_int(text, notation, value); });
    case Kind::Float:
      return build_values<double>(format::FLOAT, length, &notation, text_at,
                                  [&](auto text, auto& value) { return parse_float(text, notation, value); });
    case Kind::Bool: return build_values<bool>(format::BOOL, length, nullptr, text_at, parse_bool);
    case Kind::Date: return build_values<int32_t>(format::DATE, length, nullptr, text_at, with(parse_date));
    case Kind::Datetime:
      return build_values<int64_t>(notation.nanoseconds ? format::NANOSECONDS : format::DATETIME, length, nullptr,
                                   text_at, with(parse_datetime));
    case Kind::Decimal:
      if (notation.scale < 0 || notation.scale > notation.precision || notation.precision > MAX_DIGITS) {
        throw std::invalid_argument("no decimal has such digits");
      }
      return build_values<Int128>(format::decimal(notation.precision, notation.scale), length, &notation, text_at,
                                  [&](auto text, auto& value) { return parse_decimal(text, notation, value); });
    default: return {build_text(length, input, text_at), std::nullopt, true, true};
  }
}

// Text from elsewhere is not padded, so each is copied before it is parsed.
template <typename TextAt>
Cast build_from_unpadded(size_t length, const Notation& notation, TextAt text_at) {
  Buffer scratch;
  return build(length, notation, std::make_shared<Buffer>(), [&](size_t row) {
    const std::string_view text = text_at(row);
    scratch.resize(0);
    scratch.append(text.data(), text.size());
    return std::string_view(scratch.data(), text.size());
  });
}

// Calls `use` with a function that gives the column's padded text in each of `rows`.
template <typename Use>
auto with_texts(const Cells& cells, uint32_t column, Rows rows, Use use) {
  if (column >= cells.dialect.width) throw std::out_of_range("no such column");
  const Cells::Grid grid = cells.grid();
  if (cells.verbatim && !cells.has_quotes) {
    if (!cells.needs_cleaning) return use([=](size_t i) { return grid.run(rows[i], column, column); });
    return use([=, &cells](size_t i) { return cells.without_marker(grid.run(rows[i], column, column)); });
  }
  Buffer scratch;
  return use([=, &cells, &scratch](size_t i) { return cells.value(grid.cell(rows[i], column), scratch); });
}

// After its sign, such a number has at most 16 bytes: digits without a leading zero, and one decimal mark or none.
bool is_short_and_plain(std::string_view text, const Notation& notation) {
  const bool negative = text[0] == '-';
  const char* const digits = text.data() + negative;
  const size_t length = text.size() - negative;
  if (length - 1 >= 16) return false;
  auto non_digits = [&](size_t at) {  // One bit for each of eight bytes.
    const uint64_t top_bits = word::non_digits(load<uint64_t>(digits + at) ^ word::ZEROS);
    return static_cast<uint32_t>((top_bits >> 7) * 0x0102040810204080 >> 56);
  };
  const uint32_t marks = (non_digits(0) | non_digits(8) << 8) & ((1u << length) - 1);
  const size_t whole = __builtin_ctz(marks | 1u << length), places = length - whole - (marks != 0);
  const bool is_fraction = !(marks & (marks - 1)) & (digits[whole] == notation.decimal) & (places > 0);
  const bool has_plain_start = (whole == 1) | ((whole > 1) & (*digits != '0'));
  switch (notation.kind) {
    case Kind::Int: return has_plain_start & !marks;
    case Kind::Decimal: return has_plain_start & is_fraction & (places == static_cast<size_t>(notation.scale));
    default: return has_plain_start & (is_fraction | (!marks & (length < 16)));
  }
}

}  // namespace

const uint32_t* checked_indices(const Lent& column, uint32_t count, const std::string& noun) {
  if (!column.length()) return nullptr;
  if (column.format != format::ROWS || column.has_nulls()) {
    throw std::invalid_argument(noun + "s must be UInt32, without nulls");
  }
  const uint32_t* const indices = column.values<uint32_t>();
  uint32_t beyond = 0;
  for (size_t i = 0; i < column.length(); ++i) beyond |= indices[i] >= count;
  if (beyond) throw std::out_of_range("no such " + noun);
  return indices;
}

Rows::Rows(size_t height, const Lent* picked)
    : picked_(picked ? checked_indices(*picked, height, "row") : nullptr), size_(picked ? picked->length() : height) {}

Cast read_column(const Cells& cells, uint32_t column, Rows rows, const Notation& notation) {
  return with_texts(cells, column, rows, [&](auto at) { return build(rows.size(), notation, cells.buffer, at); });
}

std::optional<Column> flag_unplain(const Cells& cells, uint32_t column, Rows rows, const Notation& notation,
                                   const Lent& values) {
  if (values.length() != rows.size() || kind_of(values) != notation.kind) {
    throw std::invalid_argument("the values are not those of these cells");
  }
  const bool can_print = notation.kind == Kind::Float && notation.decimal == '.';
  FloatPrinter floats(can_print ? values.values<double>() : nullptr, rows.size());
  char printed[MAX_VALUE_BYTES] = {};
  return with_texts(cells, column, rows, [&](auto at) {
    std::optional<Column> flags;
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::string_view text = at(row);
      if (text.empty() || is_short_and_plain(text, notation) || values.is_null(row)) continue;
      if (can_print && text == std::string_view(printed, floats.print(printed, row) - printed)) continue;
      set_flag(flags ? *flags : flags.emplace(make_flags(rows.size())), row, true);
    }
    return flags;
  });
}

std::optional<Column> read_codes(Dictionary& dictionary, const Cells& cells, uint32_t column, Rows rows, size_t most) {
  return with_texts(cells, column, rows, [&](auto at) {
    return dictionary.encode(rows.size(), most, at, [](size_t, std::string_view text) { return text.empty(); });
  });
}

std::optional<Column> encode_texts(Dictionary& dictionary, const Lent& texts, size_t most) {
  if (kind_of(texts) == Kind::Int) {  // An int stands for the text that its eight bytes spell.
    const char* const bytes = reinterpret_cast<const char*>(texts.values<int64_t>());
    return dictionary.encode(
        texts.length(), most, [&](size_t row) { return std::string_view(bytes + 8 * row, 8); },
        [&](size_t row, std::string_view) { return texts.is_null(row); });
  }
  if (kind_of(texts) != Kind::Str) throw std::invalid_argument("only text and ints can be encoded");
  return dictionary.encode(
      texts.length(), most, [&](size_t row) { return texts.is_null(row) ? std::string_view() : texts.text(row); },
      [&](size_t row, std::string_view) { return texts.is_null(row); });
}

Column decode_texts(const Dictionary& dictionary, const Lent& codes) {
  if (kind_of(codes) != Kind::Int) throw std::invalid_argument("codes must be Int64");
  auto text_at = [&](size_t row) {
    if (codes.is_null(row)) return std::string_view(NOTHING, 0);
    const uint64_t code = codes.values<uint64_t>()[row];
    if (code >= dictionary.size()) throw std::out_of_range("no such code");
    return dictionary.text(code);
  };
  return build_text(codes.length(), std::make_shared<Buffer>(), text_at, [&](size_t row) { return codes.is_null(row); });
}

Column read_stacked(const Cells& cells, const std::vector<uint32_t>& columns, Rows rows, bool by_row) {
  for (const uint32_t column : columns) {
    if (column >= cells.dialect.width) throw std::out_of_range("no such column");
  }
  const Cells::Grid grid = cells.grid();
  Buffer scratch;
  const size_t run = by_row ? columns.size() : rows.size();
  return build_text(columns.size() * rows.size(), cells.buffer, [&](size_t i) {
    const size_t slow = i / run, fast = i % run;
    return cells.value(grid.cell(rows[by_row ? slow : fast], columns[by_row ? fast : slow]), scratch);
  });
}

Column read_records(const Cells& cells) {
  return build_text(cells.height(), cells.buffer, [&](size_t row) { return cells.record(row); });
}

Column cut_text(const std::shared_ptr<Buffer>& text, const Padded<size_t>& bounds, size_t gap) {
  if (text->size() > MAX_BUFFER_BYTES) throw std::length_error("a column holds more than 2 GB of text");
  return build_text(bounds.size() - 1, text, [&](size_t row) {
    return std::string_view(text->data() + bounds[row], bounds[row + 1] - bounds[row] - gap);
  });
}

Cast parse_column(const Lent& texts, const Notation& notation) {
  if (kind_of(texts) != Kind::Str) throw std::invalid_argument("only text can be parsed");
  return build_from_unpadded(texts.length(), notation,
                             [&](size_t row) { return texts.is_null(row) ? std::string_view() : texts.text(row); });
}

Cast parse_strings(const std::vector<std::string>& texts, const Notation& notation) {
  return build_from_unpadded(texts.size(), notation, [&](size_t row) { return std::string_view(texts[row]); });
}

Column print_column(const Lent& values, std::optional<int> offset_min) {
  const Kind kind = kind_of(values);
  if (kind == Kind::Str) throw std::invalid_argument("text is already printed");
  char text[MAX_VALUE_BYTES] = {};
  FloatPrinter floats(kind == Kind::Float ? values.values<double>() : nullptr, values.length());
  return build_text(values.length(), std::make_shared<Buffer>(), [&](size_t row) {
    if (values.is_null(row)) return std::string_view(text, 0);
    const char* end = kind == Kind::Float ? floats.print(text, row) : print_value(text, kind, values, row, offset_min);
    return std::string_view(text, end - text);
  });
}

Kind kind_of(const Lent& column) {
  if (column.scale >= 0) return Kind::Decimal;
  const std::pair<std::string_view, Kind> kinds[] = {
      {format::INT, Kind::Int},   {format::FLOAT, Kind::Float}, {format::STR, Kind::Str},
      {format::BOOL, Kind::Bool}, {format::DATE, Kind::Date},   {format::DATETIME, Kind::Datetime}};
  for (const auto& [name, kind] : kinds) {
    if (column.format == name) return kind;
  }
  throw std::invalid_argument("the codec has no type for Arrow format " + column.format);
}

}  // namespace brewery
