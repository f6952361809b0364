// The steps by which a call gets smaller.
#pragma once

#include <primref/conform/case.h>

namespace primref {

/// Takes a smaller call, and returns true to hear of no more.
using Offer = llvm::function_ref<bool(const Invocation&)>;

/// Without the arguments that have their default values anyway.
Invocation without_defaults(Invocation call);

// Each function offers its largest reductions first, and returns whether an offer was accepted. Most of the offered
// calls are invalid.
bool simplify_arguments(const Invocation& call, Offer offer);
bool simplify_layouts(const Invocation& call, Offer offer);
bool fill_empty_dims(const Invocation& call, Offer offer);
bool cut_dims(const Invocation& call, Offer offer);
bool drop_dims(const Invocation& call, Offer offer);
bool simplify_dtypes(const Invocation& call, Offer offer);
bool simplify_values(const Invocation& call, Offer offer);

// The same for programs.
bool drop_runs(const Invocation& program, Offer offer);
bool drop_nodes(const Invocation& program, Offer offer);
/// Puts a node's first operand in the place of its result, which keeps the aliasing that dropping a view would lose.
bool bypass_nodes(const Invocation& program, Offer offer);
bool drop_outputs(const Invocation& program, Offer offer);
bool drop_arguments(const Invocation& program, Offer offer);
bool drop_symbols(const Invocation& program, Offer offer);
/// Offers a program whose tensors have changed, with its graph inferred anew.
bool offer_retraced(const Invocation& program, Offer offer);

}  // namespace primref
