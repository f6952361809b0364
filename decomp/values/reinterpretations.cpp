// Arithmetic in the place of views as another dtype. In a functional graph, a copy does as well as a view.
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
  const DType from = node.args[0].tensor().dtype();
  const DType to = node.results[0].tensor().dtype();
  // Without complex dtypes, the parts are values of their own.
  const auto is_lacked = [&](DType dtype) { return is_complex(dtype) && !target.holds(dtype); };
  if (is_lacked(from) || is_lacked(to)) return false;
  return &op != &aten().view_dtype || from == to ||
         (is_integer(from) && is_integer(to) && size_of(from) == size_of(to));
}

class PartComputer : GraphBuilder, public Rewriter {
 public:
  PartComputer(const Scope& scope, const Target& target)
      : GraphBuilder(scope.ops()), Rewriter(scope, *this), target_(target) {}

 private:
  Graph rewrite_region(const Scope& region) override { return PartComputer(region, target_).run(); }

  Results rewrite(const Node& old) override {
    if (old.op->uses_addresses && moved_.contains(mapped(old.args[0].tensor()).storage().get()))
      fail(ErrorKind::unsupported, "the target '{}' has no views as another dtype, so none can be read by address",
           target_.name);
    if (!is_computed(old, target_)) return append(carried(old));
    note_replacement();
    const Tensor self = mapped(old.args[0].tensor());
    const Tensor layout = layout_of(old.results[0].tensor());
    const Tensor value = old.op.get() == &aten().view_as_real      ? parts_of(self)
                         : old.op.get() == &aten().view_as_complex ? joined(self)
                                                                   : cast(*this, self, layout.dtype());
    // Later views count on the strides, gaps and repeats included.
    const Tensor once = Tensor::fresh(layout.dtype(), unrepeated_shape(layout), layout.strides());
    const Tensor result = has_strides(value, layout.strides())
                              ? value
                              : expand(*this, copy_as(*this, corner(*this, value, once.shape()), once), layout.shape());
    if (!result.shares_storage(self)) moved_.insert(result.storage().get());
    return {result};
  }

  /// Turning by i multiplies the other part by 0, which an infinity or a NaN would spoil.
  void require_finite(const Tensor& part, std::string_view which) {
    require(
        *this, eq(*this, mul(*this, part, 0), 0),
        fmt::format("without view_as_real and view_as_complex, the {} parts of complex numbers must be finite", which));
  }

  Tensor parts_of(const Tensor& z) {
    const Tensor real = cast(*this, z, real_dtype(z.dtype()));
    require_finite(real, "real");
    // The real part must add -0, which alone changes no number.
    const auto turned = [&](double zero) { return cast(*this, mul(*this, z, Complex(zero, -1)), real.dtype()); };
    const Tensor if_negative = turned(0.0);
    const Tensor if_positive = turned(-0.0);
    const Tensor imaginary = where(*this, has_minus_sign(*this, real), if_negative, if_positive);
    return cat(*this, {unsqueeze(*this, real, -1), unsqueeze(*this, imaginary, -1)}, -1);
  }

  /// A sum loses the sign of a zero, so the number is built negated, with each zero as +0. Multiplying by `-1 + 0i` or
  /// by `-1 - 0i` then gives a zero part either sign. The four zeros are constants.
  Tensor joined(const Tensor& parts) {
    Builder& b = *this;
    const DType dtype = promote(parts.dtype(), DType::complex64);
    const auto constant = [&](double real, double imag) { return scalar_tensor(b, Complex(real, imag), dtype); };
    const auto negated = [&](const Tensor& x) { return cast(b, sub(b, scalar_tensor(b, 0, x.dtype()), x), dtype); };
    const Tensor real = select(b, parts, -1, 0);
    const Tensor imaginary = select(b, parts, -1, 1);
    require_finite(imaginary, "imaginary");
    require_finite(real, "real");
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

  const Target& target_;
  llvm::DenseSet<const Storage*> moved_;
};

}  // namespace

std::optional<Graph> without_reinterpretations(const Graph& graph, const Target& target) {
  if (!any_node(graph, [&](const Node& node) { return is_computed(node, target); })) return std::nullopt;
  return PartComputer(graph, target).run();
}

}  // namespace primref
