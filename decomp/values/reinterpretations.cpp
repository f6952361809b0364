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
  if (!op.is_prim() || !aten().reinterprets(op) || target.lists(op)) return false;
  const DType from = node.args[0].tensor().dtype();
  const DType to = node.results[0].tensor().dtype();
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

  /// As `(real, -0) - (0, -imaginary)`, which keeps the sign of each zero.
  Tensor joined(const Tensor& parts) {
    const DType dtype = promote(parts.dtype(), DType::complex64);
    const Tensor real = (*this)("neg", {cast(*this, (*this)("neg", {select(*this, parts, -1, 0)}), dtype)});
    const Tensor imaginary = select(*this, parts, -1, 1);
    require_finite(imaginary, "imaginary");
    return sub(*this, real, mul(*this, cast(*this, imaginary, dtype), Complex(-0.0, -1)));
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
