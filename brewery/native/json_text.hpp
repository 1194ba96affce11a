// JSON's grammar. Each `skip_` function takes the start of something, checks it, and returns its end or throws `Stop`.
//
// The text must be padded. Beyond RFC 8259, `NaN` and `Infinity` are numbers, since Python writes them.
#pragma once

#include <cfloat>
#include <charconv>

#include "index.hpp"
#include "json.hpp"
#include "numbers.hpp"

namespace brewery::json {

[[noreturn, gnu::cold]] inline void unexpected(const char* at, const char* end) {
  throw at < end ? Stop{Flaw::Syntax, at} : Stop{Flaw::CutShort, end};
}

inline bool is_space(char byte) { return byte <= ' ' && (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'); }

inline const char* skip_spaces(const char* at, const char* end) {
  while (at < end && is_space(*at)) ++at;
  return at;
}

inline bool take(const char*& at, const char* end, std::string_view word) {
  if (static_cast<size_t>(end - at) < word.size() || std::memcmp(at, word.data(), word.size())) return false;
  at += word.size();
  return true;
}

// Takes a mark, with the spaces on both sides of it.
inline bool take_mark(const char*& at, const char* end, char mark) {
  at = skip_spaces(at, end);
  if (at == end || *at != mark) return false;
  at = skip_spaces(at + 1, end);
  return true;
}

inline const char* skip_closer(const char* at, const char* end, char closer) {
  if (at == end || *at != closer) unexpected(at, end);
  return at + 1;
}

// Reads `\uXXXX`, or returns a number that no character has.
inline uint32_t take_code_unit(const char*& at, const char* end) {
  if (end - at < 6 || !take(at, end, "\\u")) return UINT32_MAX;
  uint32_t unit = 0;
  for (int i = 0; i < 4; ++i, ++at) {
    const char letter = *at | 32;
    if (!is_digit(*at) && (letter < 'a' || letter > 'f')) return UINT32_MAX;
    unit = unit * 16 + (is_digit(*at) ? *at - '0' : letter - 'a' + 10);
  }
  return unit;
}

// Reads an escape, and returns the character that it stands for.
inline uint32_t take_escape(const char*& at, const char* end) {
  constexpr std::string_view LETTERS = "\"\\/bfnrt", MEANINGS = "\"\\/\b\f\n\r\t";
  const char* const start = at;
  if (end - at < 2) unexpected(end, end);
  if (const size_t index = LETTERS.find(at[1]); index != LETTERS.npos) return at += 2, MEANINGS[index];
  const uint32_t high = take_code_unit(at, end);
  if (high < 0xD800 || (high >= 0xE000 && high <= 0xFFFF)) return high;
  const uint32_t low = high < 0xDC00 ? take_code_unit(at, end) : 0;
  if (low < 0xDC00 || low >= 0xE000) throw Stop{Flaw::Escape, start};
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

inline const char* skip_string(const char* at, const char* end, bool& is_escaped) {
  for (++at;;) {
    const Bytes16 bytes = load<Bytes16>(at);
    const uint32_t special = bits_of((bytes == repeat('"')) | (bytes == repeat('\\')) | (bytes < repeat(' ')));
    at += __builtin_ctz(special | 1 << 16);
    if (at >= end) unexpected(end, end);
    if (!special) continue;
    if (*at == '"') return at + 1;
    if (*at == '\\') {
      is_escaped = true;
      take_escape(at, end);
    } else if (*at & 0x80) {
      const char* const from = at;
      while (at < end && *at & 0x80) ++at;
      const size_t valid = find_invalid_utf8({from, static_cast<size_t>(at - from)});
      if (from + valid < at) throw Stop{Flaw::Encoding, from + valid};
    } else {
      throw Stop{Flaw::Control, at};
    }
  }
}

inline const char* skip_digits(const char* at, const char* end) {
  const char* const from = at;
  for (int run = 16; run == 16 && at < end; at += run) {
    const Bytes16 bytes = load<Bytes16>(at);
    run = __builtin_ctz(~bits_of((bytes >= repeat('0')) & (bytes <= repeat('9'))));
  }
  if (at == from) unexpected(at, end);
  return std::min(at, end);
}

inline const Notation PLAIN;

inline const char* skip_number(const char* at, const char* end, uint16_t& kind) {
  const char* const from = at;
  at += *at == '-';
  if (at < end && *at > '9' && (take(at, end, "Infinity") || take(at, end, "NaN"))) return kind = FRACTION, at;
  at = at < end && *at == '0' ? at + 1 : skip_digits(at, end);
  const char* const whole_end = at;
  if (take(at, end, ".")) at = skip_digits(at, end);
  const bool has_exponent = at < end && (*at | 32) == 'e';
  if (has_exponent) at = skip_digits(at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-')), end);

  const std::string_view text(from, at - from);
  kind = at == whole_end ? SHORT_INT : FRACTION;
  if (kind == SHORT_INT && text.size() > 15) {
    int64_t value;
    if (parse_int(text, PLAIN, value) == Parsed::Bad) kind = HUGE_NUMBER;
    else if (value > 1LL << 53 || value < -(1LL << 53)) kind = LONG_INT;
  } else if (double value; (has_exponent || text.size() > 300) && parse_float(text, PLAIN, value) == Parsed::Bad) {
    kind = HUGE_NUMBER;
  }
  return at;
}

// Writes a number's digits from the first to the last that is not 0, and counts them. Past 17, it gives 18.
inline size_t significant_digits(std::string_view number, char (&digits)[17]) {
  size_t seen = 0, count = 0;
  for (const char byte : number) {
    if (byte > '9') break;
    if (byte < '0' || (byte == '0' && !seen)) continue;
    if (seen < sizeof digits) digits[seen] = byte;
    ++seen;
    if (byte != '0') count = seen;
  }
  return std::min(count, sizeof digits + 1);
}

// A value's kind, to which HUGE_NUMBER is added for a fraction that a double would print as another number.
inline uint32_t exact_kinds(const char* data, const Value& value) {
  const std::string_view text(data + value.begin, value.size);
  if (value.kind != FRACTION) return value.kind;
  const bool may_be_tiny = text.size() > 5 && text[text.size() - 4] == '-';
  if (text.size() <= DBL_DIG + 1 && !may_be_tiny) return FRACTION;
  char digits[17], printed_digits[17], printed[MAX_VALUE_BYTES];
  const size_t count = significant_digits(text, digits);
  if (count <= DBL_DIG && !may_be_tiny) return FRACTION;
  double number = 0;
  parse_float(text, PLAIN, number);
  const size_t size = std::to_chars(printed, printed + sizeof printed, number, std::chars_format::scientific).ptr - printed;
  const bool is_same = significant_digits({printed, size}, printed_digits) == count;
  return is_same && !std::memcmp(digits, printed_digits, count) ? FRACTION : FRACTION | HUGE_NUMBER;
}

inline const char* skip_container(const char* at, const char* end, int depth);

// Sets the kind of `value`, and whether it is escaped.
[[gnu::always_inline]] inline const char* skip_value(const char* at, const char* end, int depth, Value& value) {
  if (at == end) unexpected(at, end);
  if (*at == '"') return value.kind = TEXT, skip_string(at, end, value.is_escaped);
  if (*at <= '9') return skip_number(at, end, value.kind);
  if (*at == '[' || *at == '{') return value.kind = *at == '[' ? ARRAY : WHOLE, skip_container(at, end, depth + 1);
  if (take(at, end, "null")) return value.kind = NOTHING, at;
  if (take(at, end, "true") || take(at, end, "false")) return value.kind = FLAG, at;
  return skip_number(at, end, value.kind);
}

inline const char* skip_container(const char* at, const char* end, int depth) {
  if (depth > MAX_DEPTH) throw Stop{Flaw::TooDeep, at};
  const char closer = *at == '{' ? '}' : ']';
  at = skip_spaces(at + 1, end);
  if (at < end && *at == closer) return at + 1;
  Value ignored = {};
  do {
    if (closer == '}') {
      if (at == end || *at != '"') unexpected(at, end);
      at = skip_string(at, end, ignored.is_escaped);
      if (!take_mark(at, end, ':')) unexpected(at, end);
    }
    at = skip_value(at, end, depth, ignored);
  } while (take_mark(at, end, ','));
  return skip_closer(at, end, closer);
}

// Appends the content of a string that has been checked.
inline void append_unescaped(const char* at, const char* end, Buffer& out) {
  size_t size = out.size();
  out.resize(size + (end - at));
  for (++at, --end; at < end;) {
    if (*at != '\\') {
      out[size++] = *at++;
      continue;
    }
    const uint32_t code = take_escape(at, end);
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out[size++] = more ? (0xFF80 >> more) | code >> 6 * more : code;
    for (int i = more; i--;) out[size++] = 0x80 | (code >> 6 * i & 0x3F);
  }
  out.resize(size);
}

inline std::string take_key(const char*& at, const char* end) {
  if (at == end || *at != '"') unexpected(at, end);
  const char* const from = at;
  bool is_escaped = false;
  at = skip_string(at, end, is_escaped);
  if (!is_escaped) return {from + 1, at - 1};
  Buffer unescaped;
  append_unescaped(from, at, unescaped);
  return {unescaped.data(), unescaped.size()};
}

inline Value take_value(const char*& at, const char* end, const char* data, size_t row) {
  Value value = {uint32_t(row), uint32_t(at - data), 0, 0, false};
  at = skip_value(at, end, 0, value);
  value.size = at - data - value.begin;
  return value;
}

// Appends a value that has been checked, without the spaces between its tokens.
inline void append_compact(const char* at, const char* end, Buffer& out) {
  size_t size = out.size();
  out.resize(size + (end - at));
  for (bool in_string = false; at < end; ++at) {
    if (*at == '\\') out[size++] = *at++;
    else if (*at == '"') in_string = !in_string;
    if (in_string || !is_space(*at)) out[size++] = *at;
  }
  out.resize(size);
}

}  // namespace brewery::json
