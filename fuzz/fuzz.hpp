// What the fuzz targets share. A target makes up one input from a seed, and checks what must hold for it.
#pragma once

#include <cstdio>
#include <random>
#include <utility>

#include "columns.hpp"

#define CHECK(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), std::abort()))

namespace brewery::fuzz {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  size_t below(size_t bound) { return bits() % bound; }
  bool one_in(size_t count) { return below(count) == 0; }
  // Below 2^`width`, with each order of magnitude as likely as the next.
  uint64_t size(int width) { return bits() >> 1 >> (63 - below(width + 1)); }

  template <typename T>
  T pick(std::initializer_list<T> options) { return options.begin()[below(options.size())]; }

 private:
  std::mt19937_64 engine_;
};

// Lends a column as Polars would: through a stream of one array.
inline std::unique_ptr<Lent> lend(const Column& column) {
  std::pair<ArrowSchema, ArrowArray> exported;
  using Exported = decltype(exported);
  column.export_to(exported.first, exported.second);
  ArrowArrayStream stream = {};
  stream.private_data = &exported;
  stream.get_schema = [](ArrowArrayStream* self, ArrowSchema* out) {
    *out = static_cast<Exported*>(self->private_data)->first;
    return 0;
  };
  stream.get_next = [](ArrowArrayStream* self, ArrowArray* out) {
    *out = std::exchange(static_cast<Exported*>(self->private_data)->second, {});
    return 0;
  };
  return std::make_unique<Lent>(stream);
}

template <typename T>
std::unique_ptr<Lent> lend(std::string_view format, const std::vector<T>& values) {
  const Column column(format, values.size(), values.size() * sizeof(T));
  std::copy(values.begin(), values.end(), column.values<T>());
  return lend(column);
}

void scan_and_encode(Random& random);
void parse_and_print(Random& random);
void split_and_round(Random& random);
void scan_json(Random& random);

// For each instruction set, prints its name and digests of what the codec makes of the same inputs.
void print_digests();

}  // namespace brewery::fuzz
