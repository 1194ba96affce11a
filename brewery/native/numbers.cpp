#include "numbers.hpp"

#include <charconv>
#include <string>

#ifndef __cpp_lib_to_chars
#include <cerrno>
#include <clocale>
#if __has_include(<xlocale.h>)
#include <xlocale.h>
#endif
#endif

namespace brewery {
namespace {

// A character that a reader does not see.
struct Blank {
  size_t size = 0;
  bool is_space = false;
};

Blank blank_at(std::string_view text) {
  auto byte = [&](size_t at) -> unsigned { return at < text.size() ? static_cast<uint8_t>(text[at]) : 0; };
  if (byte(0) < 0x80) return {byte(0) == ' ' || (byte(0) >= '\t' && byte(0) <= '\r'), true};
  if (byte(0) == 0xC2 && byte(1) == 0xA0) return {2, true};
  if (byte(0) >> 4 != 0xE || byte(1) >> 6 != 2 || byte(2) >> 6 != 2) return {};
  const unsigned code = (byte(0) & 15) << 12 | (byte(1) & 63) << 6 | (byte(2) & 63);
  if ((code >= 0x2000 && code <= 0x200A) || code == 0x202F || code == 0x3000) return {3, true};
  const bool is_mark = (code >= 0x200B && code <= 0x200F) || (code >= 0x202A && code <= 0x202E) || code == 0x2060 ||
                       (code >= 0x2066 && code <= 0x2069) || code == 0xFEFF;
  return {is_mark ? 3u : 0u, false};
}

bool take_first(std::string_view& text, std::string_view part) {
  if (text.substr(0, part.size()) != part) return false;
  text.remove_prefix(part.size());
  return true;
}

bool take_last(std::string_view& text, std::string_view part) {
  if (text.size() < part.size() || text.substr(text.size() - part.size()) != part) return false;
  text.remove_suffix(part.size());
  return true;
}

bool ends_with_mark(std::string_view text) {
  return !text.empty() && (text.back() == ',' || text.back() == '.' || text.back() == ':');
}

// A whole amount may have dashes in place of its cents: `12,-`, `12.--` or `12:-`.
bool take_no_cents(std::string_view& text) {
  std::string_view rest = text;
  int dashes = 0;
  while (take_last(rest, "-") || take_last(rest, "\u2013") || take_last(rest, "\u2014") || take_last(rest, "\u2212")) {
    ++dashes;
  }
  if (!dashes || dashes > 2 || rest.size() < 2 || !ends_with_mark(rest) || !is_digit(rest[rest.size() - 2])) return false;
  text = rest.substr(0, rest.size() - 1);
  return true;
}

// Removes the currency and the sign, in any order. A minus may come last, or be brackets around the number.
bool unwrap(std::string_view& text, std::string_view currency, bool& negative, bool& is_whole) {
  const bool is_francs = currency == "Fr." || currency == "CHF";
  for (int signs = 0; signs < 2 && !(text = trim_spaces(text)).empty();) {
    if (is_digit(text.front()) && is_digit(text.back())) return true;
    if (text.front() == '(' && take_last(text, ")")) text.remove_prefix(1), negative = true, ++signs;
    else if (!is_whole && take_no_cents(text)) is_whole = true;
    else if (const bool is_long = take_first(text, "\u2013"); is_long || take_first(text, "-")) {
      if ((is_long || is_francs) && ends_with_mark(text.substr(0, 1))) return false;  // `Fr. -.50` may be fifty cents.
      negative = true, ++signs;
    } else if (take_last(text, "-")) {
      if (is_whole || ends_with_mark(trim_spaces(text))) return false;  // `12 kr.-` may be a whole amount.
      negative = true, ++signs;
    } else if (take_first(text, "\u2212")) negative = true, ++signs;
    else if (take_first(text, "+")) ++signs;
    else if (!currency.empty() && (take_first(text, currency) || take_last(text, currency))) currency = {};
    else return true;
  }
  return false;
}

// Excel's accounting format writes zero as a dash beside the currency.
bool is_dash_for_zero(std::string_view text, std::string_view currency) {
  if (currency.empty()) return false;
  text = trim_spaces(text);
  return (take_first(text, currency) || take_last(text, currency)) && trim_spaces(text) == "-";
}

// Without a known thousands mark, `1,560.00` still has only one reading, since its decimal mark shows.
std::string_view thousands_in(std::string_view text, const Notation& notation) {
  if (!notation.thousands.empty() || text.find(notation.decimal) == text.npos) return notation.thousands;
  return notation.decimal == '.' ? "," : notation.decimal == ',' ? "." : "";
}

// The bytes of the thousands mark that starts the text, or 0. One kind of space may stand for another.
size_t size_of_mark(std::string_view text, std::string_view mark) {
  if (text.substr(0, mark.size()) == mark) return mark.size();
  const Blank blank = blank_at(text);
  return blank.is_space && blank_at(mark).size ? blank.size : 0;
}

// Rewrites a number as `from_chars` reads it. Returns false if its marks are not where the notation has them.
bool normalize(std::string_view text, const Notation& notation, std::string& out) {
  bool negative = false, is_whole = false;
  if (is_dash_for_zero(text, notation.currency)) text = "0";
  if (!unwrap(text, notation.currency, negative, is_whole)) return false;
  // The mark before the dashes shows how digits are grouped, as any decimal mark does.
  const std::string_view mark = thousands_in({text.data(), text.size() + is_whole}, notation);
  size_t at = 0, group = 0, previous = 0, groups = 0;
  out.assign(negative, '-');
  for (; at < text.size(); ++at) {
    if (is_digit(text[at])) {
      out += text[at];
      ++group;
    } else if (const size_t size = size_of_mark(text.substr(at), mark)) {
      // Groups of two are the Indian way. In `0,125` the mark can only be a decimal one.
      if (group < (groups ? 2 : 1) || group > 3 || out[negative] == '0') return false;
      if (groups == 1 ? previous > group : groups && previous != group) return false;
      previous = group;
      at += size - 1;
      group = 0;
      ++groups;
    } else {
      break;
    }
  }
  if ((groups && group != 3) || (is_whole && at < text.size())) return false;
  for (; at < text.size(); ++at) {
    if (text[at] == '.' && notation.decimal != '.') return false;
    out += text[at] == notation.decimal ? '.' : text[at];
  }
  return true;
}

template <typename T>
bool read_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

#ifndef __cpp_lib_to_chars
// Apple's C++ library has no `from_chars` for floats. `strtod` rounds alike, but accepts more.
bool read_whole(std::string_view text, double& value) {
  static const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  if (text.empty() || text[0] == '+' || text.find_first_of("xX \t\n\v\f\r") != text.npos) return false;
  const std::string terminated(text);
  char* end;
  errno = 0;
  value = strtod_l(terminated.c_str(), &end, c_locale);
  const bool is_out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));  // Subnormals set ERANGE too.
  return !is_out_of_range && end == terminated.c_str() + terminated.size();
}
#endif

// Reads a count of units of 10^-scale, by moving the point among the digits, since a double would round long ones.
bool read_scaled(std::string_view text, int precision, int scale, Int128& value) {
  int exponent = 0;
  if (const size_t e = text.find_first_of("eE"); e != text.npos) {
    std::string_view power = text.substr(e + 1);
    if (power.size() > 1 && power[0] == '+' && power[1] != '-') power.remove_prefix(1);
    if (!read_whole(power, exponent) || exponent > 400 || exponent < -400) return false;
    text = text.substr(0, e);
  }
  const bool negative = !text.empty() && text[0] == '-';
  text.remove_prefix(negative);
  const size_t dot = std::min(text.find('.'), text.size());
  if (text.size() == (dot < text.size())) return false;
  int64_t power = static_cast<int64_t>(dot) + exponent + scale;
  value = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (at == dot) continue;
    if (!is_digit(text[at])) return false;
    if (--power >= 0 && power < precision) value += (text[at] - '0') * WIDE_TENS.of[power];
    else if (text[at] != '0') return false;
  }
  value = negative ? -value : value;
  return true;
}

}  // namespace

std::string_view trim_spaces(std::string_view text) {
  while (const size_t size = blank_at(text).size) text.remove_prefix(size);
  for (size_t size = 1; size <= std::min<size_t>(text.size(), 3) && !is_digit(text.back()); ++size) {
    if (blank_at(text.substr(text.size() - size)).size == size) text.remove_suffix(size), size = 0;
  }
  return text;
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const Blank blank = blank_at(text);
    if (blank.size < 2) plain += text[0];
    else if (blank.is_space) plain += ' ';
    text.remove_prefix(std::max<size_t>(blank.size, 1));
  }
  return plain;
}

Parsed parse_bool(std::string_view text, bool& value) {
  const std::string_view trimmed = trim_spaces(text);
  if (trimmed.empty()) return Parsed::Missing;
  if (trimmed.size() > 6) return Parsed::Bad;
  char lower[8];
  std::memcpy(lower, trimmed.data(), sizeof lower);
  for (char& byte : lower) byte += 32 * (byte >= 'A' && byte <= 'Z');
  const std::string_view word(lower, trimmed.size());
  auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::find(words.begin(), words.end(), word) != words.end();
  };
  value = is_among({"true", "1", "t", "y", "yes", "oui", "on", "vrai", "wahr"});
  if (!value && !is_among({"false", "0", "f", "n", "no", "non", "off", "faux", "falsch"})) return Parsed::Bad;
  return text == "True" || text == "False" ? Parsed::Canonical : Parsed::Other;
}

Parsed parse_unusual_int(std::string_view text, const Notation& notation, int64_t& value) {
  if (read_whole(text, value)) return text[text[0] == '-'] == '0' ? Parsed::Other : Parsed::Canonical;
  text = trim_spaces(text);
  if (text.empty()) return Parsed::Missing;
  std::string plain;
  Int128 wide;
  if (!normalize(text, notation, plain) || !read_scaled(plain, 19, 0, wide)) return Parsed::Bad;
  value = wide;
  return value == wide ? Parsed::Other : Parsed::Bad;
}

Parsed parse_unusual_decimal(std::string_view text, const Notation& notation, Int128& value) {
  text = trim_spaces(text);
  if (text.empty()) return Parsed::Missing;
  std::string plain;
  const bool fits = normalize(text, notation, plain) && read_scaled(plain, notation.precision, notation.scale, value);
  return fits ? Parsed::Other : Parsed::Bad;
}

Parsed parse_unusual_float(std::string_view text, const Notation& notation, double& value) {
  if (notation.decimal != '.' || !read_whole(text, value)) {
    text = trim_spaces(text);
    if (text.empty()) return Parsed::Missing;
    std::string plain;
    if (!normalize(text, notation, plain) || !read_whole(plain, value)) return Parsed::Bad;
  }
  return std::isnan(value) ? Parsed::Bad : Parsed::Other;
}

char* print_long_uint(char* out, uint64_t value) {
  out = print_uint(out, value / word::E8);
  store(out, word::digits_of(value % word::E8) | word::ZEROS);
  return out + 8;
}

char* print_long_decimal(char* out, UInt128 magnitude, int scale) {
  constexpr int WIDTH = 40;
  char digits[WIDTH];
  std::memset(digits, '0', WIDTH);
  char* first = digits + WIDTH;
  auto put = [&](uint64_t eight) { store(first -= 8, word::digits_of(eight) | word::ZEROS); };
  for (; magnitude >> 64; magnitude /= word::E8) put(magnitude % word::E8);
  for (uint64_t rest = magnitude; rest; rest /= word::E8) put(rest % word::E8);
  char* const point = digits + WIDTH - scale;
  for (first = std::min(first, point - 1); first < point - 1 && *first == '0';) ++first;
  out = std::copy(first, point, out);
  if (scale) *out++ = '.';
  return std::copy(point, digits + WIDTH, out);
}

char* print_float(char* out, double value) {
  const double magnitude = std::fabs(value);
  if (magnitude < 1e16 && magnitude == std::floor(magnitude)) {
    *out = '-';
    out = print_uint(out + std::signbit(value), static_cast<uint64_t>(magnitude));
    std::memcpy(out, ".0", 2);
    return out + 2;
  }
  if (std::isnan(value)) return out;
  const auto form = magnitude >= 1e-4 && magnitude < 1e16 ? std::chars_format::fixed : std::chars_format::scientific;
  return std::to_chars(out, out + MAX_VALUE_BYTES, value, form).ptr;
}

}  // namespace brewery
