#include "index.hpp"

namespace brewery {
namespace {

uint64_t prefix_xor(uint64_t bits) {
  for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
  return bits;
}

// The length of the sequence that starts with these bytes, or 0 for an overlong form, a surrogate or worse.
int sequence_length(unsigned char lead, unsigned char second) {
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return (lead == 0xE0 && second < 0xA0) || (lead == 0xED && second > 0x9F) ? 0 : 3;
  return (lead == 0xF0 && second < 0x90) || (lead == 0xF4 && second > 0x8F) ? 0 : 4;
}

template <typename Simd>
void check_utf8(Index& index, const char* block, uint64_t non_ascii) {
  const uint64_t continuing = Simd::below(block, '\xC0') & non_ascii;
  const uint64_t pairs = Simd::below(block, '\xE0') & ~Simd::below(block, '\xC2') & non_ascii;
  __uint128_t expected = __uint128_t{pairs} << 1 | index.continuations;
  uint64_t leads = non_ascii & ~continuing & ~pairs;
  if (leads) {  // Most three-byte sequences allow any second byte.
    const uint64_t triples =
        Simd::below(block, '\xF0') & ~Simd::below(block, '\xE1') & ~Simd::equal(block, '\xED') & leads;
    expected |= __uint128_t{triples} << 1 | __uint128_t{triples} << 2;
    leads &= ~triples;
  }
  for (; leads; leads &= leads - 1) {
    const int at = __builtin_ctzll(leads);
    const int length = sequence_length(block[at], block[at + 1]);
    if (!length) index.valid_utf8 = false;
    expected |= __uint128_t{length == 4 ? 14u : 6u} << at;
  }
  if (static_cast<uint64_t>(expected) != continuing) index.valid_utf8 = false;
  index.continuations = expected >> 64;
}

bool is_separator(const Index& index, uint32_t at) {
  const char byte = index.data[at];
  return (byte == index.dialect.delimiter || byte == '\n' || byte == '\r') && at != index.escaped;
}

bool starts_cell(const Index& index, uint32_t at) {
  while (index.dialect.skip_spaces && at > index.begin && index.data[at - 1] == ' ') --at;
  return at == index.begin || is_separator(index, at - 1);
}

bool starts_comment(const Index& index, uint32_t at) {
  const std::string& comment = index.dialect.comment;
  if (comment.empty() || index.inside || index.data[at] != comment[0]) return false;
  if (at > index.begin && (!is_separator(index, at - 1) || index.data[at - 1] == index.dialect.delimiter)) return false;
  return std::string_view(index.data + at, index.limit - at).substr(0, comment.size()) == comment;
}

bool only_spaces_end_cell(const Index& index, uint32_t at) {
  while (at < index.limit && index.data[at] == ' ') ++at;
  return at == index.limit || is_separator(index, at);
}

// Reads one block a byte at a time, by the rules of Python's `csv` module. Returns its separators.
__attribute__((noinline)) uint64_t walk_block(Index& index, uint32_t from, uint32_t count) {
  uint64_t separators = 0;
  for (uint32_t at = from; at < from + count; ++at) {
    const char byte = index.data[at];
    const bool after_close = index.after_close;
    index.after_close = 0;
    if (at == index.escaped) continue;
    index.in_comment = (index.in_comment || starts_comment(index, at)) && byte != '\n' && byte != '\r';
    if (index.in_comment) continue;
    if (!index.inside && is_separator(index, at)) {
      separators |= 1ULL << (at - from);
    } else if (byte == index.dialect.quote) {
      if (index.inside || after_close || starts_cell(index, at)) index.inside = ~index.inside;
      else continue;
      index.after_close = !index.inside;
    } else if (after_close) {
      if (index.dialect.spaces_after_quotes && only_spaces_end_cell(index, at)) index.has_spaced_quotes = true;
      else index.text_after_quote.push_back(at);
    } else if (byte == index.dialect.escape) {
      index.escaped = at + 1;
    }
  }
  index.has_quotes = true;
  index.canonical = false;
  return separators;
}

// Returns the separators that lie outside quotes, given all of them.
uint64_t outside_quotes(Index& index, uint32_t from, uint64_t valid, uint64_t separators, uint64_t quotes) {
  const uint64_t inside = prefix_xor(quotes) ^ index.inside;
  const uint64_t opening = quotes & inside, closing = quotes & ~inside;
  const uint64_t after_close = closing << 1 | index.after_close;
  const uint64_t after_separator = separators << 1 | index.after_separator;
  if ((opening & ~(after_separator | after_close)) | (after_close & ~(separators | quotes) & valid)) {
    return walk_block(index, from, __builtin_popcountll(valid));
  }
  if (index.canonical) {
    // Adding 1 at an opening quote carries through to the closing quote only if no byte between them needs quoting.
    const uint64_t plain = inside & ~separators & ~(opening & after_close);
    const __uint128_t sum = __uint128_t{plain} + (opening & ~after_close) + index.plain_carry;
    const uint64_t plain_close = static_cast<uint64_t>(sum) & closing;
    if ((plain_close << 1 | index.after_plain_close) & ~quotes) index.canonical = false;
    index.plain_carry = sum >> 64;
    index.after_plain_close = plain_close >> 63;
  }
  index.after_close = closing >> 63;
  index.inside = 0 - (inside >> 63);
  index.has_quotes = true;
  return separators & ~inside;
}

template <typename Simd>
uint32_t* index_blocks(Index& index, uint32_t to, uint32_t* __restrict out) {
  const char* const data = index.data;
  const char delimiter = index.dialect.delimiter;
  const std::optional<char> quote = index.dialect.quote, escape = index.dialect.escape;
  const char comment = index.dialect.comment[0];
  uint32_t line_marks = 0;
  for (uint32_t from = index.position; from < to; from += 64) {
    const char* block = data + from;
    const uint64_t valid = to - from >= 64 ? ~0ULL : (1ULL << (to - from)) - 1;
    const uint64_t cr = Simd::equal(block, '\r') & valid, lf = Simd::equal(block, '\n') & valid;
    const uint64_t quotes = quote ? Simd::equal(block, *quote) & valid : 0;
    const uint64_t non_ascii = Simd::below(block, 0) & valid;
    uint64_t separators = (Simd::equal(block, delimiter) & valid) | cr | lf;

    index.line_breaks += __builtin_popcountll(cr | (lf & ~(cr << 1 | index.after_cr)));
    index.after_cr = cr >> 63;
    if (non_ascii | index.continuations) check_utf8<Simd>(index, block, non_ascii);
    if ((escape && (index.escaped == from || (Simd::equal(block, *escape) & valid))) ||
        (comment && (index.in_comment || (Simd::equal(block, comment) & valid)))) {
      separators = walk_block(index, from, __builtin_popcountll(valid));
    } else if (quotes | index.inside | index.after_close) {
      separators = outside_quotes(index, from, valid, separators, quotes);
    }
    index.after_separator = separators >> 63;
    line_marks += __builtin_popcountll(separators & (cr | lf));
    Simd::list_bits(separators, from, out);
    out += __builtin_popcountll(separators);
  }
  index.line_marks = line_marks;
  return out;
}

#if defined(__x86_64__)
BREWERY_AVX512 __attribute__((flatten)) uint32_t* index_avx512(Index& index, uint32_t to, uint32_t* out) {
  return index_blocks<Avx512>(index, to, out);
}
#endif

uint32_t* index_strip(Index& index, uint32_t to, uint32_t* out) {
#if defined(__x86_64__)
  if (instruction_set == InstructionSet::Avx512) return index_avx512(index, to, out);
  if (instruction_set == InstructionSet::Avx2) return with_avx2([&] { return index_blocks<Avx2>(index, to, out); });
#endif
  return index_blocks<Baseline>(index, to, out);
}

}  // namespace

Index::Index(const char* data, uint32_t begin, uint32_t limit, const Dialect& dialect)
    : data(data), begin(begin), limit(limit), dialect(dialect), position(begin) {}

void Index::advance(uint32_t bytes, Padded<uint32_t>& marks) {
  const uint32_t to = position + std::min(bytes, limit - position);
  marks.reserve(marks.size() + bytes);
  marks.resize(index_strip(*this, to, marks.data() + marks.size()) - marks.data());
  position = to;
  if (position == limit) {
    if (continuations) valid_utf8 = false;
    if (after_plain_close) canonical = false;
  }
}

uint32_t count_line_breaks(const char* from, const char* to) {
  if (from >= to) return 0;
  uint32_t count = *from == '\n' || *from == '\r';
  for (const char* at = from + 1; at < to; ++at) count += (*at == '\r') | ((*at == '\n') & (at[-1] != '\r'));
  return count;
}

size_t find_invalid_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    if (!(text[at] & 0x80)) {
      ++at;
      continue;
    }
    const size_t length = at + 1 < text.size() ? sequence_length(text[at], text[at + 1]) : 0;
    if (!length || at + length > text.size()) return at;
    for (size_t i = 1; i < length; ++i) {
      if ((text[at + i] & 0xC0) != 0x80) return at;
    }
    at += length;
  }
  return text.size();
}

}  // namespace brewery
