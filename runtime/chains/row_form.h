// How a call computes some rows of its result from the same rows of its operands.
#pragma once

#include <primref/runtime/chain.h>

namespace primref {

/// The call as a step whose result has `row_rank` leading dims of rows, if it can be one. Each operand is given as the
/// argument's own tensor, which may broadcast along those dims. All sizes are concrete.
std::optional<Chain::Step> row_form(const Op& op, const Args& args, const Tensor& result, int64_t row_rank);

/// The same for a call that scatters rows into its first argument, where the indices say which dims are rows.
std::optional<Chain::Step> scatter_form(const Op& op, const Args& args);

bool is_scatter(const Op& op);
/// False if no call of the op has a row form.
bool may_have_row_form(const Op& op);

}  // namespace primref
