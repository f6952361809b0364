// The checks that gather and the scatters share. An empty index skips most of them, as in PyTorch.
#pragma once

#include <primref/graph/checker.h>
#include <primref/graph/value_range.h>

namespace primref {

inline constexpr IndexArgument kScatterIndex{
    "index", {DType::int32, DType::int64}, Negatives::refused, ErrorKind::runtime};

enum class Reduction : uint8_t { sum, prod, mean, amax, amin };
/// Takes the names from `first` on.
Reduction parse_reduction(std::string_view name, Reduction first = Reduction::sum);
std::string_view describe(Reduction reduction);
/// For an op that combines the values that meet at one index.
void check_reduction(Checker& m, Reduction reduction, DType dtype);

/// For an op whose arguments start with self, dim, index and source.
ValueRange range_of_scatter(const RangeQuery& q, std::optional<Reduction> reduction);

/// `index` has self's rank, is no larger than self in the other dims, and points into `dim`.
void check_index_along(Checker& m, const Tensor& self, int64_t dim, const Tensor& index);
/// `src` may be absent.
void check_scatter(Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);

}  // namespace primref
