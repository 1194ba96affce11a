// Parsers and printers, against each other and against the C library.
#include <charconv>

#include "fuzz.hpp"

namespace brewery::fuzz {
namespace {

constexpr size_t COUNT = 70;  // More than a block of short numbers.

double make_float(Random& random) {
  const uint64_t bits = random.bits();
  switch (random.below(4)) {
    case 0: return std::isnan(load<double>(&bits)) ? HUGE_VAL : load<double>(&bits);
    case 1: return std::ldexp(bits >> 11, static_cast<int>(random.below(76)) - 70);
    case 2: return std::nextafter(std::pow(random.pick({2, 10}), random.below(70) - 16.0), random.pick({0.0, 1e300}));
    default: return random.size(56) / std::pow(10, random.below(20)) * random.pick({1, -1});
  }
}

// Python's `repr`.
std::string plain_print(double value) {
  char text[64];
  const bool fixed = value == 0 || (std::fabs(value) >= 1e-4 && std::fabs(value) < 1e16);
  const auto form = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string printed(text, std::to_chars(text, std::end(text), value, form).ptr);
  return fixed && printed.find('.') == printed.npos ? printed + ".0" : printed;
}

template <typename T, typename Make>
std::vector<std::string> check_round_trip(std::string_view format, const Notation& notation, Make make) {
  std::vector<T> values(COUNT);
  std::generate(values.begin(), values.end(), make);
  const auto printed = lend(print_column(*lend(format, values), notation.offset_min));
  const Cast cast = parse_column(*printed, notation);
  CHECK(!cast.values.null_count && !std::memcmp(cast.values.values<T>(), values.data(), COUNT * sizeof(T)));
  std::vector<std::string> texts;
  for (size_t row = 0; row < COUNT; ++row) {
    texts.emplace_back(printed->text(row));
    if constexpr (std::is_same_v<T, double>) CHECK(texts[row] == plain_print(values[row]));
    if constexpr (std::is_same_v<T, int64_t>) CHECK(format != format::INT || texts[row] == std::to_string(values[row]));
  }
  return texts;
}

// Texts that are valid for the notation's kind.
std::vector<std::string> make_texts(Random& random, const Notation& notation) {
  constexpr int64_t FIRST_DAY = -719'162, DAYS = 3'652'059, MICROS_PER_DAY = 86'400'000'000;
  auto day = [&] { return FIRST_DAY + static_cast<int64_t>(random.below(DAYS)); };
  switch (notation.kind) {
    case Kind::Int:
      return check_round_trip<int64_t>(format::INT, notation, [&] { return random.size(63) ^ -random.below(2); });
    case Kind::Float: return check_round_trip<double>(format::FLOAT, notation, [&] { return make_float(random); });
    case Kind::Decimal:
      return check_round_trip<Int128>(format::decimal(notation.precision, notation.scale), notation, [&] {
        const Int128 bits = Int128{random.size(62)} << 64 | random.bits();
        const size_t digits = random.below(std::min(notation.precision, random.pick({7, 38})) + 1);
        return bits % WIDE_TENS.of[digits] * random.pick({1, -1});
      });
    case Kind::Date: return check_round_trip<int32_t>(format::DATE, notation, day);
    case Kind::Datetime:
      return check_round_trip<int64_t>(format::DATETIME, notation, [&] {
        const int64_t unit = random.pick({1, 1000, 1'000'000});
        return day() * MICROS_PER_DAY + static_cast<int64_t>(random.below(MICROS_PER_DAY)) / unit * unit;
      });
    default: return {"True", "False", "oui", "0", "OFF"};
  }
}

void check_text(const std::string& text, const Notation& notation) {
  // The first text is left in the parser's padding, where it must not matter.
  const Cast cast = parse_strings({text}, notation), after = parse_strings({std::string(60, '7'), text}, notation);
  const auto values = lend(cast.values), printed = lend(print_column(*values, notation.offset_min));
  CHECK(printed->text(0) == lend(print_column(*lend(after.values), notation.offset_min))->text(1));
  CHECK(values->is_null(0) == (cast.bad || trim_spaces(text).empty()));
  if (cast.canonical) CHECK(printed->text(0) == text);

  const bool is_number = notation.kind == Kind::Int || notation.kind == Kind::Float || notation.kind == Kind::Decimal;
  if (is_number && !text.empty() && std::all_of(text.begin(), text.end(), is_digit)) {
    for (const char* no_cents : {",-", ".--", ":-", ",\u2013"}) {
      const Cast whole = parse_strings({text + no_cents}, notation);
      CHECK(printed->text(0) == lend(print_column(*lend(whole.values), notation.offset_min))->text(0));
    }
  }
  if (!is_number || notation.decimal != '.' || !notation.thousands.empty() || values->is_null(0)) return;
  char* end;
  const double expected = std::strtod(text.c_str(), &end);
  if (!trim_spaces(text.substr(end - text.c_str())).empty()) return;  // The C library reads no money.
  CHECK(expected == std::strtod(std::string(printed->text(0)).c_str(), nullptr));
}

// A whole column goes through the vector path, and must give what each text gives alone.
void check_column(const std::vector<std::string>& texts, const Notation& notation) {
  const Cast cast = parse_strings(texts, notation);
  const auto printed = lend(print_column(*lend(cast.values), notation.offset_min));
  for (size_t row = 0; row < texts.size(); ++row) {
    const Cast alone = parse_strings({texts[row]}, notation);
    CHECK(printed->text(row) == lend(print_column(*lend(alone.values), notation.offset_min))->text(0));
    if (cast.canonical && !cast.bad) CHECK(printed->text(row) == texts[row]);
    if (cast.values_canonical && !printed->is_null(row)) CHECK(printed->text(row) == texts[row]);
  }
}

}  // namespace

void parse_and_print(Random& random) {
  Notation notation;
  notation.kind = random.pick(
      {Kind::Int, Kind::Float, Kind::Float, Kind::Decimal, Kind::Decimal, Kind::Bool, Kind::Date, Kind::Datetime});
  notation.precision = 1 + random.below(MAX_DIGITS);
  notation.scale = random.below(std::min(notation.precision, random.pick({3, 38})) + 1);
  if (notation.kind == Kind::Datetime && random.one_in(2)) notation.offset_min = random.below(2879) - 1439;
  std::vector<std::string> texts = make_texts(random, notation);

  if (random.one_in(3)) {
    notation.decimal = random.pick({'.', ','});
    notation.thousands = random.pick({"", " ", "\u00a0", notation.decimal == '.' ? "," : "."});
    notation.layout = random.pick({"%Y-%m-%d", "%Y-%d-%m", "%y%m-%d%", "%Y-%b-%d", "%a%Y", "%Y-%m-%d %I:%M:%S.%f%p%z",
                                   "epoch_s", "epoch_ms", "excel"});
    notation.currency = random.pick({"", "$"});
    notation.any_time = random.one_in(2);
  }
  for (std::string& text : texts) {
    for (size_t edits = random.size(2); edits; --edits) {
      const std::string piece = random.one_in(8) ? std::string(1, random.bits())
                                                 : random.pick({"", "0", "000", "9", "-", "+", ".", ",", " ", "e", ":",
                                                                "T", "Z", "pm", "sept", "inf", "nan", "\u00a0", "$",
                                                                "(", ")", "\u200e", "\u2212", "\u2013", ",-", ".--"});
      text.replace(random.below(text.size() + 1), random.size(3), piece);
    }
    check_text(text, notation);
  }
  check_column(texts, notation);
}

}  // namespace brewery::fuzz
