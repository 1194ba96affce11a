// Numbers to and from text. Short, usual forms go a word at a time; `from_chars` and `to_chars` take the rest.
//
// Every text must be padded, and every output needs room for MAX_VALUE_BYTES.
#pragma once

#include <cmath>
#include <string_view>

#include "buffer.hpp"
#include "dialect.hpp"

namespace brewery {

constexpr size_t MAX_VALUE_BYTES = 64;

// `Canonical` promises that printing the value gives the same text, so the encoder may copy the cell instead.
enum class Parsed { Canonical, Other, Missing, Bad };

inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

using Int128 = __int128;
using UInt128 = unsigned __int128;
constexpr int MAX_DIGITS = 38;

struct WideTens {
  constexpr WideTens() {
    for (int power = 0; power <= MAX_DIGITS; ++power) of[power] = power ? 10 * of[power - 1] : 1;
  }
  Int128 of[MAX_DIGITS + 1] = {};
};
inline constexpr WideTens WIDE_TENS;

// These count no-break and narrow spaces as spaces, and drop marks that have no width, such as those of direction.
std::string_view trim_spaces(std::string_view text);
std::string with_plain_spaces(std::string_view text);

Parsed parse_bool(std::string_view text, bool& value);
Parsed parse_unusual_int(std::string_view text, const Notation& notation, int64_t& value);
Parsed parse_unusual_float(std::string_view text, const Notation& notation, double& value);
Parsed parse_unusual_decimal(std::string_view text, const Notation& notation, Int128& value);
char* print_long_decimal(char* out, UInt128 magnitude, int scale);
char* print_long_uint(char* out, uint64_t value);
char* print_float(char* out, double value);  // For a whole column, `FloatPrinter` is quicker.

namespace word {

constexpr uint64_t ZEROS = 0x3030303030303030;
constexpr uint64_t E8 = 100'000'000;

constexpr uint64_t TENS[] = {1,  10,      100,      1000,      10000,      100000,      1000000,      10000000,
                             E8, 10 * E8, 100 * E8, 1000 * E8, 10000 * E8, 100000 * E8, 1000000 * E8, 10000000 * E8};

// From 1 to 8 bytes as digit values, with zeros before them.
inline uint64_t read(const char* text, size_t length) { return (load<uint64_t>(text) ^ ZEROS) << (64 - 8 * length); }

// The top bit of each byte that is not a digit value.
inline uint64_t non_digits(uint64_t digits) { return ((digits + 0x7676767676767676) | digits) & 0x8080808080808080; }

inline uint64_t value_of(uint64_t digits) {
  digits = (digits * (10 * 256 + 1) >> 8) & 0x00FF00FF00FF00FF;
  digits = (digits * (100 * 65536 + 1) >> 16) & 0x0000FFFF0000FFFF;
  return digits * (10000 * (1ULL << 32) + 1) >> 32;
}

// The eight digit values of a number below 10^8: halves, then quarters, then eighths, side by side.
inline uint64_t digits_of(uint64_t value) {
  uint64_t high = value * 109951163 >> 40;
  value = high | (value - high * 10000) << 32;
  high = (value * 10486 >> 20) & 0x0000007F0000007F;
  value = high | (value - high * 100) << 16;
  high = (value * 103 >> 10) & 0x000F000F000F000F;
  return high | (value - high * 10) << 8;
}

// The same for many numbers, as text, in loops that the compiler vectorises.
template <size_t Count>
void spell(const uint32_t* numbers, char* out) {
  uint32_t fours[Count], twos[2 * Count];
  uint16_t halves[4 * Count], text[4 * Count];
  for (size_t i = 0; i < Count; ++i) fours[i] = numbers[i] / 10000 | numbers[i] % 10000 << 16;
  std::memcpy(halves, fours, sizeof fours);
  for (size_t i = 0; i < 2 * Count; ++i) twos[i] = halves[i] / 100 | uint32_t{halves[i] % 100u} << 16;
  std::memcpy(halves, twos, sizeof twos);
  for (size_t i = 0; i < 4 * Count; ++i) text[i] = halves[i] / 10 | halves[i] % 10 << 8 | 0x3030;
  std::memcpy(out, text, sizeof text);
}

// Reads from 1 to 16 digits.
inline bool parse_digits(const char* text, size_t length, uint64_t& value) {
  if (length <= 8) {
    const uint64_t digits = read(text, length);
    value = value_of(digits);
    return !non_digits(digits);
  }
  const uint64_t high = read(text, length - 8), low = read(text + length - 8, 8);
  value = value_of(high) * E8 + value_of(low);
  return !(non_digits(high) | non_digits(low));
}

}  // namespace word

inline Parsed parse_int(std::string_view text, const Notation& notation, int64_t& value) {
  const bool negative = text[0] == '-';
  const char* digits = text.data() + negative;
  const size_t length = text.size() - negative;
  uint64_t magnitude;
  if (length - 1 >= 16 || !word::parse_digits(digits, length, magnitude)) {
    return parse_unusual_int(text, notation, value);
  }
  value = negative ? -static_cast<int64_t>(magnitude) : magnitude;
  return ((*digits != '0') | (text.size() == 1)) ? Parsed::Canonical : Parsed::Other;
}

inline Parsed parse_float(std::string_view text, const Notation& notation, double& value) {
  const bool negative = text[0] == '-';
  const char* digits = text.data() + negative;
  const size_t length = text.size() - negative;
  if (length - 1 >= 16) return parse_unusual_float(text, notation, value);

  const uint64_t first_word = load<uint64_t>(digits) ^ word::ZEROS;
  const size_t whole = __builtin_ctzll(word::non_digits(first_word) | 1ULL << 63) / 8;
  uint64_t mantissa;
  if (whole == 0 || whole + 1 >= length || digits[whole] != notation.decimal) {
    if (length > 15 || !word::parse_digits(digits, length, mantissa)) return parse_unusual_float(text, notation, value);
    value = negative ? -static_cast<double>(mantissa) : mantissa;
    return Parsed::Other;
  }
  const size_t places = length - whole - 1;
  if (length <= 8) {
    const uint64_t before_mark = (1ULL << 8 * whole) - 1;
    const uint64_t closed_up = ((first_word & before_mark) | (first_word >> 8 & ~before_mark)) << (72 - 8 * length);
    if (word::non_digits(closed_up)) return parse_unusual_float(text, notation, value);
    mantissa = word::value_of(closed_up);
  } else {
    if (!word::parse_digits(digits + whole + 1, places, mantissa)) return parse_unusual_float(text, notation, value);
    mantissa += word::value_of(word::read(digits, whole)) * word::TENS[places];
  }
  // Both are exact as doubles, so their quotient is rounded correctly.
  const double magnitude =
      static_cast<double>(static_cast<int64_t>(mantissa)) / static_cast<int64_t>(word::TENS[places]);
  store(&value, load<uint64_t>(&magnitude) | uint64_t{negative} << 63);
  const bool canonical = (notation.decimal == '.') & ((whole == 1) | (*digits != '0')) &
                         ((places == 1) | ((digits[length - 1] != '0') & (magnitude >= 1e-4)));
  return canonical ? Parsed::Canonical : Parsed::Other;
}

inline char* print_uint(char* out, uint64_t value) {
  if (value >= word::E8) return print_long_uint(out, value);
  const uint64_t digits = word::digits_of(value);
  const int leading_zero_bits = __builtin_ctzll(digits | 1ULL << 56) & 56;
  store(out, (digits | word::ZEROS) >> leading_zero_bits);
  return out + 8 - leading_zero_bits / 8;
}

inline char* print_int(char* out, int64_t value) {
  *out = '-';
  return print_uint(out + (value < 0), value < 0 ? 0 - static_cast<uint64_t>(value) : value);
}

inline char* print_bool(char* out, bool value) {
  std::memcpy(out, value ? "True " : "False", 5);
  return out + 5 - value;
}

}  // namespace brewery
