// Text as a dictionary: each distinct text once, in the order of first appearance, and a code for each row.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <stdexcept>

#include "arrow.hpp"
#include "simd.hpp"

namespace brewery {

class Dictionary {
 public:
  Dictionary() { starts_.push_back(0); }

  size_t size() const { return starts_.size() - 1; }

  // Padded.
  std::string_view text(size_t code) const { return {text_.data() + starts_[code], starts_[code + 1] - starts_[code]}; }

  // The entries, if they are the bytes of ints.
  Column ints() const {
    if (text_.size() != size() * sizeof(int64_t)) throw std::invalid_argument("the entries are not ints");
    Column values(format::INT, size(), text_.size());
    if (size()) std::memcpy(values.values<int64_t>(), text_.data(), text_.size());
    return values;
  }

  // Gives each row its code, or null if `is_missing` says so. A new text is added, and the result is empty if there
  // would then be more than `most`. With `most` of zero, a new text gets null instead. A word can be read from any text.
  template <typename TextAt, typename IsMissing>
  std::optional<Column> encode(size_t length, size_t most, TextAt text_at, IsMissing is_missing) {
    Column codes(format::INT, length, length * sizeof(int64_t));
    int64_t* const out = codes.values<int64_t>();
    for (size_t row = 0; row < length; ++row) {
      if (bits_ > CACHED_BITS && row + AHEAD < length) {
        const std::string_view later = text_at(row + AHEAD);
        if (!later.empty()) __builtin_prefetch(&slots_[place_of(word_of(later))]);
      }
      const std::string_view text = text_at(row);
      uint32_t code = NONE;
      if (!is_missing(row, text)) {
        const uint64_t word = text.empty() ? 0 : word_of(text);
        Slot& slot = find(text, word);
        code = slot.code;
        if (__builtin_expect(code == NONE && most, 0)) {
          if (size() >= most || text_.size() + text.size() > MAX_TEXT_BYTES) return std::nullopt;
          code = add(slot, text, word);
        }
      }
      out[row] = code == NONE ? 0 : code;
      if (code == NONE) codes.set_null(row);
    }
    return codes;
  }

 private:
  static constexpr uint32_t NONE = UINT32_MAX;
  static constexpr uint64_t MIXER = 0x9E3779B97F4A7C15;
  static constexpr size_t MAX_TEXT_BYTES = size_t{1} << 30, AHEAD = 12;
  static constexpr int CACHED_BITS = 15;  // A larger table is worth fetching ahead.

  struct Slot {
    uint64_t word = 0;
    uint32_t size = 0, code = NONE;
  };

  // Short text itself, with zeros for the bytes that it lacks; and a hash of any other.
  static uint64_t word_of(std::string_view text) {
    uint64_t word = load<uint64_t>(text.data());
    if (text.size() <= 8) return word & ~0ULL >> (64 - 8 * text.size());
    for (size_t at = 8; at < text.size(); at += 8) {
      word *= MIXER;
      word = (word ^ word >> 32) + load<uint64_t>(text.data() + std::min(at, text.size() - 8));
    }
    return word;
  }

  size_t place_of(uint64_t word) const { return (word ^ word >> 29) * MIXER >> (64 - bits_); }

  // The text's slot, or the free one where it belongs.
  Slot& find(std::string_view wanted, uint64_t word) {
    for (size_t place = place_of(word);; place = (place + 1) & (slots_.size() - 1)) {
      Slot& slot = slots_[place];
      const bool is_alike = (slot.word == word) & (slot.size == wanted.size());
      if (slot.code == NONE || (is_alike && (wanted.size() <= 8 || text(slot.code) == wanted))) return slot;
    }
  }

  __attribute__((noinline)) uint32_t add(Slot& slot, std::string_view text, uint64_t word) {
    const uint32_t code = size();
    slot = {word, static_cast<uint32_t>(text.size()), code};
    text_.append(text.data(), text.size());
    starts_.push_back(text_.size());
    // A small table is kept sparse, since a second probe is a branch that the processor cannot predict.
    if (size() * (bits_ < CACHED_BITS ? 16 : 2) > slots_.size()) grow();
    return code;
  }

  void grow() {
    std::vector<Slot> old(size_t{1} << (bits_ += bits_ < CACHED_BITS ? 1 : 2));
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.code == NONE) continue;
      size_t place = place_of(slot.word);
      while (slots_[place].code != NONE) place = (place + 1) & (slots_.size() - 1);
      slots_[place] = slot;
    }
  }

  int bits_ = 9;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << bits_);
  Buffer text_;
  Padded<uint32_t> starts_;
};

}  // namespace brewery
