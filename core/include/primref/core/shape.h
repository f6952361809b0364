// Lists of sizes: shapes and strides.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <primref/core/size.h>

namespace primref {

inline constexpr int64_t kMaxRank = 64;

using Shape = llvm::SmallVector<Size, 4>;
using Sizes = llvm::ArrayRef<Size>;
/// Dimension numbers, or sizes that are known to be concrete.
using Ints = llvm::SmallVector<int64_t, 6>;

Shape to_shape(Sizes sizes);
Shape to_shape(const Ints& sizes);
/// An error if a size is symbolic.
Ints concrete(Sizes sizes);
bool is_concrete(Sizes sizes);
/// 0, 1, ..., count - 1.
Ints iota(int64_t count);

Size product(Sizes sizes);
bool same(Sizes a, Sizes b);
Condition equal_sizes(Sizes a, Sizes b);

Shape contiguous_strides(Sizes shape);
/// Strides without gaps, with the dimensions nested as `order` lists them, outermost first.
Shape dense_strides(Sizes shape, llvm::ArrayRef<int64_t> order);

/// "[2, n]".
std::string describe(Sizes sizes);
inline std::string describe(const Shape& shape) { return describe(Sizes(shape)); }

}  // namespace primref

// Compiled once, in shape.cpp.
extern template void llvm::SmallVectorTemplateBase<primref::Size>::grow(size_t);
extern template auto llvm::SmallVectorImpl<primref::Size>::operator=(const SmallVectorImpl&) -> SmallVectorImpl&;
extern template auto llvm::SmallVectorImpl<primref::Size>::operator=(SmallVectorImpl&&) -> SmallVectorImpl&;
