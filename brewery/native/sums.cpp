#include "sums.hpp"

#include <cfloat>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>

#include "columns.hpp"

#if defined(__FAST_MATH__) || FLT_EVAL_METHOD != 0
#error "exact sums need every addition to be rounded to a double, as it is written"
#endif

namespace brewery {
namespace {

// Leaves room above for a level's total, and for the constant that rounds to it.
constexpr double MAX_TOTAL = 1e300;
constexpr double MAX_PLAIN = 1e200;
constexpr int LEAST_EXPONENT = DBL_MIN_EXP - DBL_MANT_DIG;

// Compilers will not vectorise a search for the largest float, so it is done by hand.
using Pair = double __attribute__((vector_size(16)));
using PairBits = int64_t __attribute__((vector_size(16)));
constexpr size_t LANES = 4, STEP = 2 * LANES;

Pair magnitude(Pair values) { return reinterpret_cast<Pair>(reinterpret_cast<PairBits>(values) & INT64_MAX); }

// Calls `visit(lane, row, pair)` on all the values, and on zeros up to a multiple of STEP. Lanes keep their own running
// results, so that they need not wait for each other.
template <typename Visit>
void for_pairs(const double* values, size_t length, Visit visit) {
  size_t row = 0;
  for (; row + STEP <= length; row += STEP) {
    for (size_t lane = 0; lane < LANES; ++lane) visit(lane, row + 2 * lane, load<Pair>(values + row + 2 * lane));
  }
  if (row == length) return;
  double tail[STEP] = {};
  std::copy(values + row, values + length, tail);
  for (size_t lane = 0; lane < LANES; ++lane) visit(lane, row + 2 * lane, load<Pair>(tail + 2 * lane));
}

double largest_of(const Pair (&lanes)[LANES]) {
  double largest = 0;
  for (const Pair lane : lanes) largest = std::max({largest, lane[0], lane[1]});
  return largest;
}

struct Range {
  double largest;  // Infinite if any value is not finite.
  int finest;      // Every value is a multiple of two to this power.
};

Range range_of(const double* values, size_t length) {
  Pair largest[LANES] = {}, least[LANES];
  std::fill(least, least + LANES, Pair{} + DBL_MAX);
  PairBits unordered = {};
  for_pairs(values, length, [&](size_t lane, size_t, Pair pair) {
    const Pair size = magnitude(pair);
    // The next smaller double. For zero that is a NaN, which never compares as less.
    const Pair below = reinterpret_cast<Pair>(reinterpret_cast<PairBits>(size) - 1);
    largest[lane] = largest[lane] > size ? largest[lane] : size;
    least[lane] = below < least[lane] ? below : least[lane];
    unordered |= pair != pair;
  });
  double floor = DBL_MAX;
  for (const Pair lane : least) floor = std::min({floor, lane[0], lane[1]});
  return {unordered[0] | unordered[1] ? HUGE_VAL : largest_of(largest),
          std::ilogb(std::max(floor, DBL_MIN)) - (DBL_MANT_DIG - 1)};
}

// Rounds each value to a multiple of 2^unit, and keeps what is left over. Returns the largest of that.
double extract(const double* values, size_t length, int unit, double* level, double* rest) {
  const Pair rounder = Pair{} + std::ldexp(1.5, unit + DBL_MANT_DIG - 1);
  Pair largest[LANES] = {};
  for_pairs(values, length, [&, level, rest](size_t lane, size_t row, Pair pair) {
    const Pair rounded = (pair + rounder) - rounder, left = pair - rounded, size = magnitude(left);
    store(level + row, rounded);
    store(rest + row, left);
    largest[lane] = largest[lane] > size ? largest[lane] : size;
  });
  return largest_of(largest);
}

// The least k for which 2^k is at least `value`.
int ceil_log2(double value) {
  int exponent;
  return std::frexp(value, &exponent) == 0.5 ? exponent - 1 : exponent;
}

Column make_floats(size_t length) { return Column(format::FLOAT, length, length * sizeof(double)); }

void require_floats(const Lent& column) {
  if (column.format != format::FLOAT) throw std::invalid_argument("only Float64 can be summed");
}

// Copies values with zero for null. What lies under a null may be anything.
void copy_values(const Lent& column, size_t first, size_t count, double* out) {
  const double* values = column.values<double>() + first;
  for (size_t i = 0; i < count; ++i) {
    store(out + i, load<uint64_t>(values + i) & (uint64_t{column.is_null(first + i)} - 1));
  }
}

Column take_infinities(double* values, size_t length) {
  Column infinities = make_floats(length);
  for (size_t row = 0; row < length; ++row) {
    if (std::isnan(values[row])) throw std::invalid_argument("NaN cannot be summed");
    infinities.values<double>()[row] = std::isinf(values[row]) ? std::exchange(values[row], 0) : 0;
  }
  return infinities;
}

// Adds to `sum`, and returns exactly what rounding took away.
double add(double& sum, double value) {
  const double before = sum;
  sum += value;
  const double added = sum - before;
  return (before - (sum - added)) + (value - added);
}

// The slow way. `parts` holds the exact sum so far, as doubles that grow and share no bit.
double round_row(const std::vector<const Lent*>& columns, size_t row, std::vector<double>& parts) {
  double not_finite = 0;
  parts.clear();
  for (const Lent* column : columns) {
    double value = column->is_null(row) ? 0 : column->values<double>()[row];
    if (!std::isfinite(value)) not_finite += value;
    if (value == 0 || not_finite != 0) continue;
    size_t kept = 0;
    for (double part : parts) {
      if (std::fabs(part) > std::fabs(value)) std::swap(part, value);
      const double sum = value + part, lost = part - (sum - value);  // Unlike `add`, this cannot overflow by itself.
      if (lost != 0) parts[kept++] = lost;
      value = sum;
    }
    parts.resize(kept);
    if (value != 0) parts.push_back(value);
    if (!std::isfinite(value)) parts = {value};
  }
  if (not_finite != 0) return not_finite;

  double sum = 0, lost = 0;
  for (; lost == 0 && !parts.empty(); parts.pop_back()) {
    const double before = std::exchange(sum, sum + parts.back());
    lost = parts.back() - (sum - before);
  }
  if (!std::isfinite(sum)) throw std::overflow_error("the sum is too large for a float");
  // An apparent tie is not one if the smaller parts have the same sign as the rounding error.
  const double neighbour = sum + (lost + lost);
  const bool past_tie = !parts.empty() && (lost < 0) == (parts.back() < 0) && neighbour - sum == lost + lost;
  return past_tie ? neighbour : sum;
}

// Adds up what `addend_at` gives for each row, by group. With few groups, neighbouring rows would wait for each other's
// sums, so they take turns among several copies.
template <typename T, typename AddendAt, typename Put>
void add_up(const uint32_t* ids, size_t length, uint32_t count, AddendAt addend_at, Put put) {
  constexpr size_t COPIES = 4, FEW = 512;
  const size_t stride = count <= FEW ? count : 0;
  std::vector<T> copies(count + (COPIES - 1) * stride, T{});
  T* __restrict const sums = copies.data();
  size_t row = 0;
  for (; row + COPIES <= length; row += COPIES) {
    for (size_t copy = 0; copy < COPIES; ++copy) sums[copy * stride + ids[row + copy]] += addend_at(row + copy);
  }
  for (; row < length; ++row) sums[ids[row]] += addend_at(row);
  for (size_t group = 0; group < count; ++group) {
    T sum = sums[group];
    for (size_t copy = 1; stride && copy < COPIES; ++copy) sum += sums[copy * stride + group];
    put(group, sum);
  }
}

}  // namespace

std::vector<Column> split_levels(const Lent& column) {
  require_floats(column);
  const size_t length = column.length();
  Column rest = make_floats(length);
  if (!length) return {rest};

  const double* values = column.values<double>();
  auto own_values = [&] {
    if (values != rest.values<double>()) copy_values(column, 0, length, rest.values<double>());
    values = rest.values<double>();
  };
  if (column.has_nulls()) own_values();
  Range range = range_of(values, length);
  std::optional<Column> infinities;
  if (std::isinf(range.largest)) {
    own_values();
    infinities = take_infinities(rest.values<double>(), length);
    range = range_of(values, length);
  }
  if (range.largest >= MAX_TOTAL / length) throw std::overflow_error("a value is too large to be summed exactly");

  // A level's total must fit in a double's digits. The rounding constant needs two of them in any case.
  const int spare_bits = ceil_log2(length);
  std::vector<Column> levels;
  for (double largest = range.largest; largest != 0;) {
    const int top = ceil_log2(largest) - DBL_MANT_DIG;
    if (length == 1 || top + spare_bits <= range.finest) {
      own_values();
      levels.push_back(rest);
      break;
    }
    const int unit = std::max(top + std::max(spare_bits, 2), LEAST_EXPONENT);
    double* const level = levels.emplace_back(make_floats(length)).values<double>();
    largest = extract(values, length, unit, level, rest.values<double>());
    values = rest.values<double>();
  }
  if (infinities) levels.push_back(*infinities);
  if (levels.empty()) {
    own_values();
    levels.push_back(rest);
  }
  return levels;
}

Column sum_groups(const Lent& addends, const Lent& groups, uint32_t count) {
  if (addends.length() != groups.length()) throw std::invalid_argument("columns differ in length");
  const uint32_t* const ids = checked_indices(groups, count, "group");
  auto summed = [&](std::string_view format, auto addend_at) {
    using T = decltype(addend_at(0));
    Column result(format, count, count * sizeof(T));
    auto put = [sums = result.values<T>()](size_t group, T sum) { sums[group] = sum; };
    auto unless_null = [&](size_t row) { return addends.is_null(row) ? 0 : addend_at(row); };
    if (addends.has_nulls()) add_up<T>(ids, addends.length(), count, unless_null, put);
    else add_up<T>(ids, addends.length(), count, addend_at, put);
    return result;
  };
  switch (kind_of(addends)) {
    case Kind::Float: return summed(format::FLOAT, [at = addends.values<double>()](size_t row) { return at[row]; });
    case Kind::Int: return summed(format::INT, [at = addends.values<uint64_t>()](size_t row) { return at[row]; });
    case Kind::Bool: return summed(format::INT, [&](size_t row) { return uint64_t{addends.flag(row)}; });
    default: throw std::invalid_argument("only numbers and flags can be summed");
  }
}

std::vector<Column> sum_levels(const Lent& column, const Lent& groups, uint32_t count) {
  require_floats(column);
  const size_t length = column.length();
  if (length != groups.length()) throw std::invalid_argument("columns differ in length");
  const uint32_t* const ids = checked_indices(groups, count, "group");
  const double* values = column.values<double>();
  Padded<double> filled(column.has_nulls() ? length : 0);
  if (column.has_nulls()) {
    copy_values(column, 0, length, filled.data());
    values = filled.data();
  }
  const Range range = range_of(values, length);
  if (!(range.largest < MAX_PLAIN && range.largest > 0)) return {};

  // Two levels hold nearly all real data, and those are added in one pass without being written out.
  const int spare_bits = std::max(ceil_log2(length), 2);
  const int unit = std::max(ceil_log2(range.largest) - DBL_MANT_DIG + spare_bits, LEAST_EXPONENT);
  if (unit - DBL_MANT_DIG + spare_bits > range.finest) return {};
  const double rounder = std::ldexp(1.5, unit + DBL_MANT_DIG - 1);
  const std::vector<Column> levels = {make_floats(count), make_floats(count)};
  add_up<Pair>(
      ids, length, count,
      [=](size_t row) {
        const double rounded = (values[row] + rounder) - rounder;
        return Pair{rounded, values[row] - rounded};
      },
      [high = levels[0].values<double>(), low = levels[1].values<double>()](size_t group, Pair sum) {
        high[group] = sum[0], low[group] = sum[1];
      });
  return levels;
}

Column round_sums(const std::vector<const Lent*>& columns) {
  if (columns.empty()) throw std::invalid_argument("there is no column to sum");
  const size_t length = columns[0]->length();
  for (const Lent* column : columns) {
    require_floats(*column);
    if (column->length() != length) throw std::invalid_argument("columns differ in length");
  }

  // Nearly every row's sum is held exactly by two doubles, and one addition rounds those correctly.
  constexpr size_t BLOCK = 256;
  Column sums = make_floats(length);
  std::vector<double> parts;
  for (size_t first = 0; first < length; first += BLOCK) {
    const size_t count = std::min(BLOCK, length - first);
    double high[BLOCK] = {}, low[BLOCK] = {}, lost[BLOCK] = {}, filled[BLOCK];
    for (const Lent* column : columns) {
      if (column->has_nulls()) copy_values(*column, first, count, filled);
      const double* values = column->has_nulls() ? filled : column->values<double>() + first;
      for (size_t i = 0; i < count; ++i) lost[i] += std::fabs(add(low[i], add(high[i], values[i])));
    }
    double* const out = sums.values<double>() + first;
    for (size_t i = 0; i < count; ++i) {
      const double sum = high[i] + low[i];
      out[i] = lost[i] == 0 && std::isfinite(sum) ? sum : round_row(columns, first + i, parts);
    }
  }
  return sums;
}

}  // namespace brewery
