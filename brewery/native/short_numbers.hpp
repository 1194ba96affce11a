// Reads numbers of up to eight bytes, besides a sign, four at a time in vector registers.
//
// It takes only the plainest forms, and marks every other cell for the parser of its type to decide.
#pragma once

#include "numbers.hpp"

namespace brewery {

class ShortNumbers {
 public:
  static constexpr size_t BLOCK = 64;

  // The text must be padded.
  void set(size_t i, std::string_view text) {
    const uint64_t negative = *text.data() == '-';
    words_[i] = load<uint64_t>(text.data() + negative);
    lengths_[i] = text.size() - negative;
    signs_[i] = 0 - negative;
  }

  // Writes BLOCK values, and returns a bit for each that is not to be trusted. Clears `canonical` as need be.
  template <typename T>
  uint64_t read(const Notation& notation, T* values, bool& canonical) const {
    constexpr bool IS_DECIMAL = std::is_same_v<T, Int128>;
    const char decimal = notation.decimal;
    // With more places than this, a double could not hold the count exactly.
    if (IS_DECIMAL && notation.scale > 7) return ~0ULL;
    const double unit = IS_DECIMAL ? word::TENS[notation.scale] : 0;
    const double limit = IS_DECIMAL ? word::TENS[std::min(notation.precision, 15)] : 0;
    uint64_t unread = 0;
    Words uncanonical = {};
    for (size_t i = 0; i < BLOCK; i += 4) {
      Words word, length, sign;
      std::memcpy(&word, words_ + i, sizeof word);
      std::memcpy(&length, lengths_ + i, sizeof length);
      std::memcpy(&sign, signs_ + i, sizeof sign);
      const Words shift = (64 - 8 * length) & 63, first = (0xFF + Words{}) << shift;
      Words digits = (word ^ word::ZEROS) << shift;
      Words mark = (((digits + 0x7676767676767676) | digits) & 0x8080808080808080) >> 7;
      Words odd = (length - 1) >> 3 != 0, other = (digits & first) == 0, result;

      if constexpr (std::is_same_v<T, int64_t>) {
        odd |= mark != 0;
        other &= (length != 1) | sign;
        add_up(digits);
        result = (digits ^ sign) - sign;
      } else {
        const Words is_whole = mark == 0, before = mark - 1, at_mark = (mark << 8) - mark;
        const Words marks = 0x0101010101010101 * static_cast<uint8_t>(decimal ^ '0') + Words{};
        odd |= ((mark & before) | ((digits ^ marks) & at_mark) | (mark & (first | LAST))) != 0;
        other &= (mark & first << 8) == 0;
        if constexpr (IS_DECIMAL) other &= length != 1;
        else other |= is_whole | (((digits & LAST) == 0) & ((mark & LAST >> 8) == 0));
        digits = (digits & is_whole) | (((digits & before) << 8 | (digits & ~(before | at_mark))) & ~is_whole);
        add_up(digits);
        add_up(mark);  // A 1 in place of the decimal mark gives 10^places.
        const Doubles top = Doubles(digits | TWO_TO_52) - 0x1p52;
        const Doubles bottom = Doubles((mark - is_whole) | TWO_TO_52) - 0x1p52;
        if constexpr (IS_DECIMAL) {
          const Doubles count = top * (unit / bottom);
          odd |= (bottom > unit) | (count >= limit);
          other |= (bottom != unit) | (sign & (top == 0)) | (decimal == '.' ? Words{} : ~is_whole);
          sign &= top != 0;
          result = (Words(count + 0x1p52) ^ TWO_TO_52 ^ sign) - sign;
        } else {
          const Doubles magnitude = top / bottom;  // Both are exact, so their quotient is rounded correctly.
          other |= ((magnitude < 1e-4) & (top > 0)) | (decimal == '.' ? Words{} : ~Words{});
          result = Words(magnitude) | sign << 63;
        }
      }
      if constexpr (IS_DECIMAL) {
        const Words halves[] = {{result[0], sign[0], result[1], sign[1]}, {result[2], sign[2], result[3], sign[3]}};
        std::memcpy(values + i, halves, sizeof halves);
      } else {
        std::memcpy(values + i, &result, sizeof result);
      }
      uncanonical |= other & ~odd;
      const Words bits = odd & Words{1, 2, 4, 8};
      unread |= (bits[0] | bits[1] | bits[2] | bits[3]) << i;
    }
    canonical &= !(uncanonical[0] | uncanonical[1] | uncanonical[2] | uncanonical[3]);
    return unread;
  }

 private:
  using Words = uint64_t __attribute__((vector_size(32)));
  using Doubles = double __attribute__((vector_size(32)));
  using Halves = uint32_t __attribute__((vector_size(32)));
  using Quarters = uint16_t __attribute__((vector_size(32)));
  static constexpr uint64_t LAST = 0xFFULL << 56, TWO_TO_52 = 0x4330000000000000;

  // Turns each eight digit values into their number.
  static void add_up(Words& digits) {
    const Halves fours = Halves(Quarters(digits) * (10 * 256 + 1) >> 8) * (100 * 65536 + 1) >> 16;
    digits = (Words(fours * 10000) & 0xFFFFFFFF) + (Words(fours) >> 32);
  }

  uint64_t words_[BLOCK] = {}, lengths_[BLOCK] = {}, signs_[BLOCK] = {};
};

}  // namespace brewery
