// What the families of refs share.
#pragma once

#include <primref/prims/prims.h>

namespace primref {

inline const Op& add_composite(Registry& ops, std::string_view signature, std::string doc, Stage rule,
                               OpKind kind = OpKind::other) {
  return add_composite(ops, {.signature = signature, .doc = std::move(doc), .rule = std::move(rule), .kind = kind});
}

/// For an op that may return a view, or its operand itself, although ATen's schema doesn't say so.
inline const Op& add_composite(Registry& ops, std::string_view signature, std::string doc, Stage rule,
                               Aliasing aliasing) {
  return add_composite(ops,
                       {.signature = signature, .doc = std::move(doc), .rule = std::move(rule), .aliasing = aliasing});
}

/// An op with the schema that PyTorch has under a name such as "fft_fft" or "median.dim", and with the kind, aliasing
/// and randomness that its tags declare.
Op declared(std::string_view name, std::string doc, Stage rule = {});
/// Adds such an op as a composite.
Op& add_declared(Registry& ops, std::string_view name, std::string doc, Stage rule);
/// Adds such an op with a meta rule of its own.
Op& add_planned(Registry& ops, std::string_view name, std::string doc, Stage meta, Stage rule);
/// `add_declared` for overloads or synonyms that one rule serves.
void add_each(Registry& ops, std::initializer_list<std::string_view> names, const std::string& doc, const Stage& rule);

/// For a function that serves several overloads: the argument of that name, or a default where it is None or absent.
template <class T>
T argument_or(const Call& call, std::string_view name, T otherwise) {
  return call.named(name).is_none() ? otherwise : unpack<T>(call.named(name));
}

/// A `magnitude` for an op that adds up elements of its first argument, in an order or with weights of its own.
double sum_of_magnitudes(const Call& call);

inline void require_floats(const Tensor& tensor) {
  require_arithmetic(tensor.dtype(), Category::floating, Category::floating);
}

/// `is_view_if` of the ops that reshape.
inline std::optional<Condition> reshapes_in_place(const Args& args, const Tensor& result) {
  const Tensor& self = args.front().tensor();
  return self.rank() > 1 && !same(self.shape(), result.shape()) ? std::optional(is_viewable(self, result.shape()))
                                                                : std::nullopt;
}

}  // namespace primref
