// The first pass over CSV bytes: find every delimiter and line break that is not inside quotes.
//
// It knows nothing of records or columns. Blocks of 64 bytes are classified with vector compares. Counting quotes
// tells inside from outside only while every quote is where RFC 4180 puts it, so each block checks that, and a
// block where it fails (`5" pipe`) is walked a byte at a time instead.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "buffer.hpp"
#include "dialect.hpp"
#include "simd.hpp"

namespace brewery {

struct Index {
  Index(const char* data, uint32_t begin, uint32_t limit, const Dialect& dialect);

  // Appends the offsets of the separators in the next `bytes`, a multiple of 64, to `marks`.
  void advance(uint32_t bytes, Padded<uint32_t>& marks);

  const char* const data;
  const uint32_t begin, limit;
  const Dialect& dialect;
  uint32_t position;

  // What is known of the bytes from `begin` to `position`.
  uint32_t line_breaks = 0;
  uint32_t line_marks = 0;  // The separators that are a CR or an LF, in the latest `advance` alone.
  bool has_quotes = false;
  bool canonical = true;  // Cells are quoted exactly when they must be.
  bool valid_utf8 = true;
  bool has_spaced_quotes = false;  // Some cell has spaces after its closing quote.
  std::vector<uint32_t> text_after_quote;

  // Carried from one block to the next. Each is bit 0 of a mask for the next block, unless it says otherwise.
  uint64_t inside = 0;  // All ones within quotes.
  uint64_t after_separator = 1, after_close = 0, after_cr = 0, after_plain_close = 0, plain_carry = 0;
  uint64_t continuations = 0;      // The bytes that a UTF-8 sequence still needs.
  bool in_comment = false;
  uint32_t escaped = UINT32_MAX;  // The offset of the last byte that followed an escape.
};

// CRLF counts once. `from` must not split one.
uint32_t count_line_breaks(const char* from, const char* to);

// Returns the offset of the first byte that is not UTF-8, or the length.
size_t find_invalid_utf8(std::string_view text);

}  // namespace brewery
