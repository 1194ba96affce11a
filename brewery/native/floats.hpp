// Prints a column of floats as Python does: the shortest text that reads back equal.
//
// Finding the digits is a long chain of arithmetic, so it is done for a block of values at once, in vector registers.
#pragma once

#include "numbers.hpp"

namespace brewery {

class FloatPrinter {
 public:
  FloatPrinter(const double* values, size_t count) : values_(values), count_(count) {}

  // Quickest if rows are asked for in order.
  char* print(char* out, size_t row) {
    if (row / BLOCK != block_) prepare(row / BLOCK);
    const size_t i = row % BLOCK;
    const Shape shape = shapes_[i];
    if (__builtin_expect(!shape.whole, 0)) return print_float(out, values_[row]);
    *out = '-';
    out += shape.negative;
    std::memcpy(out, digits_[i] + shape.point - shape.whole, 16);
    out += shape.whole;
    *out++ = '.';
    std::memcpy(out, digits_[i] + shape.point, 24);
    return out + shape.places;
  }

 private:
  static constexpr size_t BLOCK = 32, WIDTH = 32;

  struct Shape {
    uint8_t negative;
    uint8_t point;          // The place of the point among the digits.
    uint8_t whole, places;  // Digits before and after the point. `whole` is 0 for an unusual value.
  };

  void prepare(size_t block);
  void find_digits(const double* values);

  const double* values_;
  size_t count_;
  size_t block_ = SIZE_MAX;
  Shape shapes_[BLOCK];
  char digits_[BLOCK + 1][WIDTH] = {};  // Right-aligned, after zeros.
};

}  // namespace brewery
