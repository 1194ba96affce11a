// Columns in Arrow's memory layout, exchanged with Polars through Arrow's C interface and never copied.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "buffer.hpp"

// The layout of these three is fixed by the Arrow specification.
extern "C" {
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};
}

namespace brewery {

namespace format {
constexpr std::string_view INT = "l", FLOAT = "g", STR = "vu", BOOL = "b", DATE = "tdD", DATETIME = "tsu:", ROWS = "I";
constexpr std::string_view NANOSECONDS = "tsn:";
inline std::string decimal(int precision, int scale) {
  return "d:" + std::to_string(precision) + "," + std::to_string(scale);
}
}  // namespace format

// Short text lies in the view itself; longer text in a buffer that the view names.
struct TextView {
  static constexpr uint32_t INLINE_BYTES = 12;
  uint32_t length;
  char prefix[4];
  uint32_t buffer, offset;
};

// A column that the codec built.
struct Column {
  Column(std::string_view format, size_t length, size_t value_bytes);

  template <typename T>
  T* values() const { return reinterpret_cast<T*>(buffers[1]->data()); }

  void set_null(size_t row) {
    buffers[0]->data()[row / 8] &= ~(1 << row % 8);
    ++null_count;
  }

  void export_to(ArrowSchema& schema, ArrowArray& array) const;

  std::string format;
  size_t length, null_count = 0;
  std::vector<std::shared_ptr<Buffer>> buffers;  // Validity, values, then what text views point into.
};

// A column borrowed from Polars. It must be a single chunk.
class Lent {
 public:
  explicit Lent(ArrowArrayStream& stream);
  Lent(const Lent&) = delete;
  ~Lent();

  size_t length() const { return array_.length; }
  bool has_nulls() const { return validity_; }
  bool is_null(size_t row) const { return validity_ && !bit(validity_, row); }
  bool flag(size_t row) const { return bit(values_, row); }

  template <typename T>
  const T* values() const { return static_cast<const T*>(values_) + array_.offset; }

  // Unlike a `Buffer`, this text has no padding after it.
  std::string_view text(size_t row) const {
    const TextView& view = values<TextView>()[row];
    if (view.length <= TextView::INLINE_BYTES) return {reinterpret_cast<const char*>(&view) + 4, view.length};
    return {static_cast<const char*>(array_.buffers[2 + view.buffer]) + view.offset, view.length};
  }

  std::string format;
  int scale = -1;  // For a 128-bit decimal, the digits after its point.

 private:
  bool bit(const void* bits, size_t row) const {
    row += array_.offset;
    return static_cast<const uint8_t*>(bits)[row / 8] >> row % 8 & 1;
  }

  ArrowArray array_ = {};
  const void *validity_ = nullptr, *values_ = nullptr;
};

}  // namespace brewery
