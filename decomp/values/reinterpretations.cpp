// Arithmetic in the place of views as another dtype. In a functional graph, a copy does as well as a view.
//
//   before   y = view_as_real(z)
//   after    y = cat([float32(z)[..., None], float32(z * -1j)[..., None]], -1)
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>
#include <primref/prims/reinterpret.h>

#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

bool is_computed(const Node& node, const Target& target) {
  const Op& op = *node.op;
  if (!op.is_prim() || !op.reinterprets || target.lists(op)) return false;
  const DType from = node.self().dtype();
  const DType to = node.result().dtype();
  // If the target lacks the complex dtype, `without_complex_values` splits the value into its parts instead.
  const auto is_lacked = [&](DType dtype) { return is_complex(dtype) && !target.holds(dtype); };
  if (is_lacked(from) || is_lacked(to)) return false;
  return &op != &aten().view_dtype || from == to ||
         (is_integer(from) && is_integer(to) && size_of(from) == size_of(to));
}

/// Moving a part by multiplying with i also multiplies the other part by 0, which gives NaN unless that part is finite.
void require_finite(Builder& b, const Tensor& part, std::string_view which) {
  require(
      b, eq(b, mul(b, part, 0), 0),
      fmt::format("without view_as_real and view_as_complex, the {} parts of complex numbers must be finite", which));
}

Tensor parts_of(Builder& b, const Tensor& z) {
  const Tensor real = cast(b, z, real_dtype(z.dtype()));
  require_finite(b, real, "real");
  // The product adds `real * zero` to the imaginary part. That term must be -0, the only addend that changes no number.
  const auto turned = [&](double zero) { return cast(b, mul(b, z, Complex(zero, -1)), real.dtype()); };
  const Tensor if_negative = turned(0.0);
  const Tensor if_positive = turned(-0.0);
  const Tensor imaginary = where(b, has_minus_sign(b, real), if_negative, if_positive);
  return cat(b, {unsqueeze(b, real, -1), unsqueeze(b, imaginary, -1)}, -1);
}

/// A sum loses the sign of a zero, so the number is built negated, with each zero as +0. Multiplying by `-1 + 0i` or
/// by `-1 - 0i` then gives a zero part either sign. The four zeros are constants.
Tensor from_parts(Builder& b, const Tensor& parts) {
  const DType dtype = promote(parts.dtype(), DType::complex64);
  const auto constant = [&](double real, double imag) { return scalar_tensor(b, Complex(real, imag), dtype); };
  const auto negated = [&](const Tensor& x) { return cast(b, sub(b, scalar_tensor(b, 0, x.dtype()), x), dtype); };
  const Tensor real = select(b, parts, -1, 0);
  const Tensor imaginary = select(b, parts, -1, 1);
  require_finite(b, imaginary, "imaginary");
  require_finite(b, real, "real");
  const Tensor opposite_real = negated(real);
  const Tensor opposite = add(b, opposite_real, mul(b, negated(imaginary), Complex(0, 1)));
  const Tensor is_left = has_minus_sign(b, real);
  const Tensor is_below = has_minus_sign(b, imaginary);
  const Tensor is_real = eq(b, imaginary, 0);
  const auto by_sign = [&](const Tensor& is_negative, double real_part) {
    const Tensor negative = constant(real_part, -0.0);
    return where(b, is_negative, negative, constant(real_part, 0.0));
  };
  const Tensor number = mul(b, opposite, by_sign(eq(b, eq(b, is_left, is_below), is_real), -1));
  const Tensor left_zero = by_sign(is_below, -0.0);
  const Tensor zero = where(b, is_left, left_zero, by_sign(is_below, 0.0));
  return where(b, logical_and(b, is_real, eq(b, real, 0)), zero, number);
}

/// Later views count on the strides of the result, gaps and repeats included.
Tensor computed(Builder& b, const Op& view, const Tensor& self, const Tensor& layout) {
  const Tensor value = &view == &aten().view_as_real      ? parts_of(b, self)
                       : &view == &aten().view_as_complex ? from_parts(b, self)
                                                          : cast(b, self, layout.dtype());
  if (has_strides(value, layout.strides())) return value;
  const Tensor once = Tensor::fresh(layout.dtype(), unrepeated_shape(layout), layout.strides());
  return expand(b, copy_as(b, corner(b, value, once.shape()), once), layout.shape());
}

}  // namespace

Outcome without_reinterpretations(const Graph& graph, const Target& target) {
  if (!any_node(graph, [&](const Node& node) { return is_computed(node, target); })) return std::nullopt;
  llvm::DenseSet<const Storage*> moved;
  const auto selects = [&](const Node& node) { return node.op->uses_addresses || is_computed(node, target); };
  return replace_nodes(graph, selects, [&](Replacer& r, const Node& old) {
    const Tensor self = r.mapped(old.self());
    if (old.op->uses_addresses && moved.contains(self.storage().get()))
      fail(ErrorKind::unsupported, "the target '{}' has no views as another dtype, so none can be read by address",
           target.name);
    if (old.op->uses_addresses) return r.append(r.mapped(old));
    r.note_replacement();
    const Tensor result = computed(r, *old.op, self, r.layout_of(old.result()));
    if (!result.shares_storage(self)) moved.insert(result.storage().get());
    return Results{result};
  });
}

}  // namespace primref
