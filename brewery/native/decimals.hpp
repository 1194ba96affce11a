// Exact decimals to and from text. A decimal is a 128-bit count of its last place.
#pragma once

#include "numbers.hpp"

namespace brewery {

inline Parsed parse_decimal(std::string_view text, const Notation& notation, Int128& value) {
  const bool negative = text[0] == '-';
  const char* digits = text.data() + negative;
  const size_t length = text.size() - negative;
  if (length - 1 >= 16) return parse_unusual_decimal(text, notation, value);

  const size_t whole = std::find(digits, digits + length, notation.decimal) - digits;
  const int places = whole < length ? length - whole - 1 : 0;
  uint64_t count, fraction = 0;
  if (!whole || places > notation.scale || static_cast<int>(whole) > notation.precision - notation.scale ||
      !word::parse_digits(digits, whole, count) ||
      (places && !word::parse_digits(digits + whole + 1, places, fraction))) {
    return parse_unusual_decimal(text, notation, value);
  }
  count = count * word::TENS[places] + fraction;
  value = (negative ? -Int128{count} : Int128{count}) * WIDE_TENS.of[notation.scale - places];
  const bool canonical = (places == notation.scale) & (places ? notation.decimal == '.' : whole == length) &
                         ((whole == 1) | (*digits != '0')) & !(negative && !count);
  return canonical ? Parsed::Canonical : Parsed::Other;
}

// Writes every digit of the scale.
inline char* print_decimal(char* out, Int128 value, int scale) {
  *out = '-';
  out += value < 0;
  const UInt128 magnitude = value < 0 ? 0 - static_cast<UInt128>(value) : value;
  if (magnitude >= word::E8 || scale > 7) return print_long_decimal(out, magnitude, scale);
  const uint64_t digits = word::digits_of(magnitude);
  const int zeros = __builtin_ctzll(digits | 1ULL << 8 * (7 - scale)) / 8;
  store(out, (digits | word::ZEROS) >> 8 * zeros);
  out += 8 - scale - zeros;
  if (!scale) return out;
  *out = '.';
  store(out + 1, (digits | word::ZEROS) >> 8 * (8 - scale));
  return out + 1 + scale;
}

}  // namespace brewery
