// The parts of complex numbers, and conjugates.
#include <primref/prims/reinterpret.h>

#include <numbers>

#include "families.h"
#include "formula.h"

namespace primref {
namespace {

Term part(const Term& z, int64_t which) { return z("view_as_real").selected(-1, which); }

Tensor from_parts_meta(Checker& m, const Tensor& first, const Tensor& second) {
  if (is_half(first.dtype())) fail(ErrorKind::unsupported, "there is no complex dtype with the parts of {}", first);
  require_floats(first);
  require_same_dtype(first, "the second operand", second);
  return pointwise_result(m, promote(first.dtype(), DType::complex64), first.dtype(), {first, second});
}

Tensor complex(Builder& b, const Result& out, const Term& real, const Term& imag) {
  const Tensors parts{real.expanded(out.shape()).unsqueezed(-1), imag.expanded(out.shape()).unsqueezed(-1)};
  return b("view_as_complex", {reinterpretable(b, cat(b, parts, -1), out.dtype())});
}

Tensor angle_meta(Checker& m, const Tensor& self) {
  const Tensor like = kInexact.plan(m, {self});
  const bool follows_self = !is_complex(self.dtype());
  return Tensor::fresh(real_dtype(like.dtype()), like.shape(),
                       follows_self ? like.strides() : contiguous_strides(like.shape()));
}

Tensor angle(const Result& out, const Term& self) {
  if (is_complex(self.dtype())) return self("imag")("atan2", self("real"));
  const Term x = self.to(out.dtype());
  return x("isnan").pick(x, (x < 0).pick(x.constant(std::numbers::pi), 0));
}

/// PyTorch's result is a view that is conjugated or negated as it is read. Graphs lose these before they are lowered or
/// run.
void add_lazy_view(Registry& ops, std::string_view name, std::string doc, Category lowest, std::string_view instead) {
  Op op = declared(name, std::move(doc), [instead](const Tensor& self) -> Tensor {
    fail(ErrorKind::unsupported, "outside a graph no view can change the values of {}; use {}", self, instead);
  });
  op.meta = [lowest](const Tensor& self) {
    require_arithmetic(self.dtype(), lowest);
    return self.alias();
  };
  op.gives_lazy_view = true;
  ops.add(std::move(op));
}

Tensor adjoint(const Term& self) {
  if (self.rank() == 1) fail("{} is no matrix", self);
  return (self.rank() == 0 ? self : self.transposed())("conj");
}

}  // namespace

void define_complex_parts(Registry& ops) {
  add_declared(ops, "real", "The real parts.",
               [](const Term& self) { return is_complex(self.dtype()) ? part(self, 0) : self; });
  add_declared(ops, "imag", "The imaginary parts.", [](const Term& self) { return part(self, 1); });
  const auto add_elementwise = [&](std::string_view name, std::string doc, Stage meta, Stage rule) -> Op& {
    Op& op = add_planned(ops, name, std::move(doc), std::move(meta), std::move(rule));
    op.kind = OpKind::elementwise;
    return op;
  };
  add_elementwise("complex", "Complex numbers from their parts.", from_parts_meta, complex);
  add_elementwise(
      "polar", "Complex numbers from their magnitudes and angles.", from_parts_meta,
      [](const Term& abs, const Term& angle) { return (abs * angle("cos"))("complex", abs * angle("sin")); });
  add_elementwise("angle", "The angle to the positive real axis.", angle_meta, angle);
  Op& conjugate = add_elementwise(
      "conj_physical", "The conjugate, as a new tensor unless self is real.",
      [](const Tensor& self) { return is_complex(self.dtype()) ? preserving_result(self) : self; },
      [](const Term& self) { return is_complex(self.dtype()) ? self("real")("complex", -self("imag")) : self; });
  conjugate.aliasing = Aliasing::same_handle;
  add_declared(ops, "_conj_physical", "The conjugate, always as a new tensor.",
               [](const Term& self) { return self(is_complex(self.dtype()) ? "conj_physical" : "clone"); });
  add_declared(ops, "isreal", "Whether the imaginary part is 0.", [](const Term& self) {
    return is_complex(self.dtype()) ? self("imag").is(0) : self("ones_like", DType::boolean);
  });

  add_lazy_view(ops, "_conj", "The conjugate, as a view. Only graphs can have it.", Category::complex, "conj_physical");
  add_lazy_view(ops, "_neg_view", "`-self`, as a view. Only graphs can have it.", Category::boolean, "neg");
  const auto add_conjugating = [&](std::string_view name, std::string doc, Stage rule) {
    add_declared(ops, name, std::move(doc), std::move(rule)).gives_lazy_view = true;
  };
  add_conjugating("conj", "`_conj` of a complex tensor, and any other itself.",
                  [](const Term& self) { return is_complex(self.dtype()) ? self("_conj") : self; });
  for (const char* name : {"adjoint", "mH"}) add_conjugating(name, "`conj` of the transposed matrices.", adjoint);
  add_conjugating("matrix_H", "`conj` of the transposed matrix.", [](const Term& self) {
    if (self.rank() > 2) fail("{} is no matrix", self);
    return adjoint(self);
  });
  for (const char* name : {"resolve_conj", "resolve_neg"}) {
    Op op = declared(name, "A copy of a view that changes values as they are read, and any other tensor itself.",
                     [](const Tensor& self) { return self; });
    op.aliasing = Aliasing::same_handle;
    add_composite(ops, std::move(op));
  }
}

}  // namespace primref
