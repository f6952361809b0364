#pragma once

#include <primref/graph/builder.h>

namespace primref {

void define_asserts(Registry& ops);

/// Refuses at run time unless the condition holds, or unless every element of a bool tensor is true.
void require(Builder& b, const Condition& holds, std::string_view otherwise);
void require(Builder& b, const Tensor& holds, std::string_view otherwise);
/// The same with a message that is formatted only if it is needed.
template <class First, class... Rest>
void require(Builder& b, const Condition& holds, fmt::format_string<const First&, const Rest&...> otherwise,
             const First& first, const Rest&... rest) {
  if (!b.asserted.imply(holds)) require(b, holds, fmt::format(otherwise, first, rest...));
}

/// The integer in a tensor of one element.
Size item(Builder& b, const Tensor& self);

/// Converts a 0-dim tensor as PyTorch converts a number: one that `dtype` cannot hold is refused.
Tensor checked_cast(Builder& b, const Tensor& value, DType dtype);
/// For the meta rule of an op whose rule does that.
void note_checked_cast(Checker& m, const Tensor& value, DType dtype);
/// A number, or a 0-dim tensor converted as above, as a 0-dim tensor of `dtype`.
Tensor fill_value(Builder& b, const Value& value, DType dtype);

}  // namespace primref
