// Float sums that do not depend on the order or grouping of additions.
//
// Values are split into levels, each of which any library can add up without rounding. The totals of the levels are
// then rounded together, once.
#pragma once

#include "arrow.hpp"

namespace brewery {

// Returns columns that add up, row by row, to exactly `values`. Any subset of one column adds up without rounding, in
// any order. Null counts as zero, and infinities get a column of their own.
std::vector<Column> split_levels(const Lent& values);

// Returns the plain sum of a level, of ints that cannot overflow, or of flags, for each of `count` groups.
// Null counts as zero.
Column sum_groups(const Lent& addends, const Lent& groups, uint32_t count);

// Returns the groups' sums of two levels. It returns nothing if two do not hold the values, or if all of them are zero.
std::vector<Column> sum_levels(const Lent& values, const Lent& groups, uint32_t count);

// Returns the correctly rounded sum of each row. Null counts as zero.
Column round_sums(const std::vector<const Lent*>& columns);

}  // namespace brewery
