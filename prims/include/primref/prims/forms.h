// An op is written once, in its natural form. These make its other forms.
#pragma once

#include <primref/graph/registry.h>
#include <primref/meta/overlap.h>

namespace primref {

/// Adds an op that has no meta rule of its own: its checks and its results are those of the ops that its rule calls.
Op& add_composite(Registry& ops, Op op);

// How a functional form lays out its copy of self.
Tensor contiguous_result(const Tensor& self);
/// As `clone` does.
Tensor preserving_result(const Tensor& self);
/// With the same strides and offset, gaps and all, unless self is expanded.
Tensor same_window_result(const Tensor& self);

/// `op(self, ...)`: copies self into the tensor that `layout` plans, then calls `op_`.
Op& add_functional_form(Registry& ops, Op& in_place, Stage layout);

/// `op_(self, ...)`: calls `op`, then copies into self. The overload has the functional one's name unless one is given.
const Op& add_in_place_form(Registry& ops, const Op& functional,
                            std::optional<std::string_view> overload = std::nullopt);

struct OutPolicy {
  /// Of `out` with the first argument, and with the others.
  Overlap with_self = Overlap::refused;
  Overlap with_others = Overlap::refused;
  /// Whether a resized `out` is contiguous, rather than laid out as the functional result is.
  bool resizes_to_contiguous = false;
  /// Or the argument whose layout it follows.
  std::optional<size_t> resizes_like;
};
/// For an op that starts from a copy of self, so that `out` may be self.
inline constexpr OutPolicy kOutMayBeSelf{.with_self = Overlap::identical};
/// For an op that PyTorch computes whole before it touches `out`.
inline constexpr OutPolicy kOutComesLast{Overlap::allowed, Overlap::allowed, true};

/// `op.overload(..., out)`: calls `op`, then copies into `out`, which must have the result's dtype. An `out` of another
/// shape is resized, which makes it a new value: on the same memory if there is room, else on a new storage.
const Op& add_out_form(Registry& ops, const Op& functional, std::string_view overload, OutPolicy policy = {});

}  // namespace primref
