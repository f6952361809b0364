// Computes each complex value as its two parts, for a target without complex dtypes. A Fourier transform becomes
// products with matrices of cosines and sines.
//
//   before   z = _fft_c2c(_to_copy(x, complex64), [1]);  y = view_as_real_copy(z)
//   after    y = cat([mm(x, cosines)[..., None], mm(x, sines)[..., None]], 2)
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include <numbers>

#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

/// The matrices grow with the square of a transform's length.
constexpr int64_t kLongestTransform = 4096;

struct Parts {
  /// Absent if the pass has no rule for the node.
  Tensor real;
  /// Absent if the imaginary part is 0, or if the value is real.
  Tensor imaginary;
};

using Formula = Parts (*)(Builder& b, const Parts& x, const Parts& y);

template <bool kBatched>
Tensor matrix_product(Builder& b, const Tensor& x, const Value& y) {
  return b(kBatched ? "bmm" : "mm", {x, y});
}

template <Tensor (*kTimes)(Builder&, const Tensor&, const Value&)>
Parts product_of(Builder& b, const Parts& x, const Parts& y) {
  if (!x.imaginary) return {kTimes(b, x.real, y.real), kTimes(b, x.real, y.imaginary)};
  return {sub(b, kTimes(b, x.real, y.real), kTimes(b, x.imaginary, y.imaginary)),
          add(b, kTimes(b, x.real, y.imaginary), kTimes(b, x.imaginary, y.real))};
}

/// Smith's algorithm, which squares nothing: both numbers are first divided by the larger part of the divisor.
Parts quotient_of(Builder& b, const Parts& x, const Parts& y) {
  const Tensor is_flat = ge(b, b("abs", {y.real}), b("abs", {y.imaginary}));
  const auto pick = [&](const Tensor& if_flat, const Tensor& otherwise) {
    return where(b, is_flat, if_flat, otherwise);
  };
  const Tensor larger = pick(y.real, y.imaginary);
  const Tensor smaller = pick(y.imaginary, y.real);
  const Tensor is_zero = logical_and(b, is_flat, eq(b, larger, 0));
  const Tensor ratio = div(b, smaller, larger);
  const Tensor divisor = where(b, is_zero, 0, add(b, larger, mul(b, smaller, ratio)));
  const Parts scaled{mul(b, x.real, ratio), mul(b, x.imaginary, ratio)};
  const Tensor real = pick(add(b, x.real, scaled.imaginary), add(b, scaled.real, x.imaginary));
  const Tensor imaginary = pick(sub(b, x.imaginary, scaled.real), sub(b, scaled.imaginary, x.real));
  return {div(b, where(b, is_zero, x.real, real), divisor), div(b, where(b, is_zero, x.imaginary, imaginary), divisor)};
}

Parts modulus_of(Builder& b, const Parts& x, const Parts& /*y*/) {
  const Parts sizes{b("abs", {x.real}), b("abs", {x.imaginary})};
  const Tensor larger = maximum(b, sizes.real, sizes.imaginary);
  const Tensor ratio = div(b, minimum(b, sizes.real, sizes.imaginary), larger);
  const Tensor usual = where(b, eq(b, larger, 0), 0, mul(b, larger, b("sqrt", {add(b, mul(b, ratio, ratio), 1)})));
  return {where(b, logical_or(b, eq(b, sizes.real, HUGE_VAL), eq(b, sizes.imaginary, HUGE_VAL)), HUGE_VAL, usual)};
}

Parts exponential_of(Builder& b, const Parts& x, const Parts& /*y*/) {
  const Tensor size = b("exp", {x.real});
  return {mul(b, size, b("cos", {x.imaginary})),
          where(b, eq(b, x.imaginary, 0), x.imaginary, mul(b, size, b("sin", {x.imaginary})))};
}

Parts are_equal(Builder& b, const Parts& x, const Parts& y) {
  return {logical_and(b, eq(b, x.real, y.real), eq(b, x.imaginary, y.imaginary))};
}

Parts differ(Builder& b, const Parts& x, const Parts& y) { return {logical_not(b, are_equal(b, x, y).real)}; }

Formula formula_for(const Op& op) {
  const auto named = [](std::string_view name) { return &builtin_ops().at(name); };
  static const llvm::DenseMap<const Op*, Formula> kAll{
      {named("mul.Tensor"), product_of<mul>},
      {named("mm"), product_of<matrix_product<false>>},
      {named("bmm"), product_of<matrix_product<true>>},
      {named("div.Tensor"), quotient_of},
      {named("abs"), modulus_of},
      {named("exp"), exponential_of},
      {named("eq.Tensor"), are_equal},
      {named("ne.Tensor"), differ},
  };
  return kAll.lookup(&op);
}

bool only_moves(const Op& op) { return op.kind == OpKind::move || !op.condition.empty(); }

Parts transformed(Builder& b, Parts x, int64_t dim, int64_t normalization, bool forward) {
  const int64_t length = x.real.size(dim).value();
  const Tensor steps = arange(b, length, DType::int32);
  const Tensor turns = remainder(b, mul(b, unsqueeze(b, steps, 1), steps), length);
  const auto points = static_cast<double>(length);
  const Tensor angles = mul(b, cast(b, turns, x.real.dtype()), (forward ? -2 : 2) * std::numbers::pi / points);
  const auto matrix = [&](std::string_view function) {
    const Tensor plain = b(function, {angles});
    return normalization == 0 ? plain : mul(b, plain, normalization == 1 ? 1 / std::sqrt(points) : 1 / points);
  };
  const Shape shape = transpose(b, x.real, dim, -1).shape();
  const auto as_rows = [&](const Tensor& part) {
    return part ? reshape(b, transpose(b, part, dim, -1), {product(Sizes(shape).drop_back()), length}) : part;
  };
  const auto as_before = [&](const Tensor& rows) { return transpose(b, view(b, rows, shape), dim, -1); };
  x = product_of<matrix_product<false>>(b, {as_rows(x.real), as_rows(x.imaginary)}, {matrix("cos"), matrix("sin")});
  return {as_before(x.real), as_before(x.imaginary)};
}

class ComplexSplitter : GraphBuilder, public Rewriter {
 public:
  explicit ComplexSplitter(const Scope& scope) : GraphBuilder(scope.ops()), Rewriter(scope, *this, kOnValues) {}

 private:
  Graph rewrite_region(const Scope& region) override { return ComplexSplitter(region).run(); }

  /// A node without a rule stays complex, and is reported.
  Results rewrite(const Node& old) override {
    const auto* result = old.results.size() == 1 ? old.results.front().get_if<Tensor>() : nullptr;
    if (result == nullptr || !has_dtype(old, is_complex)) return append(mapped(old));
    note_replacement();
    const Parts parts = computed(old, *result);
    if (!parts.real) return append(mapped(old));
    if (!is_complex(result->dtype())) return {parts.real};
    parts_[result->id()] = parts;
    return {};
  }

  Parts computed(const Node& old, const Tensor& result) {
    const Op& op = *old.op;
    Builder& b = *this;
    const DType dtype = real_dtype(result.dtype());
    if (&op == &aten().full) {
      const auto& number = old.named("fill_value").get<Scalar>();
      if (!number.is_concrete()) return {};
      const auto filled = [&](double part) { return full(b, layout_of(result).shape(), part, dtype); };
      return {filled(number.as<Complex>().real()), filled(number.as<Complex>().imag())};
    }
    if (&op == &aten().to_copy) return converted(parts_of(old.self()), result.dtype());
    if (op.copies_view == &aten().view_as_real) return {interleaved(both_parts(old.args[0]))};
    if (op.copies_view == &aten().view_as_complex) return apart(mapped(old.self()));
    if (&op == &aten().fft) return transform(old);
    if (const Formula formula = formula_for(op))
      return formula(b, both_parts(old.args[0]),
                     op.signature.parameters.size() > 1 ? both_parts(old.args[1]) : Parts());
    if (!only_moves(op) && !op.is_additive) return {};
    const auto has_imaginary_part = [&](const Tensor& operand) {
      return static_cast<bool>(parts_of(operand).imaginary);
    };
    const bool is_real = only_moves(op) && !old.any_operand(has_imaginary_part);
    return {on_part(old, &Parts::real), is_real ? Tensor() : on_part(old, &Parts::imaginary)};
  }

  Parts converted(const Parts& x, DType dtype) {
    const auto convert = [&](const Tensor& part) { return part ? cast(*this, part, real_dtype(dtype)) : part; };
    if (dtype == DType::boolean && x.imaginary) return {logical_or(*this, convert(x.real), convert(x.imaginary))};
    return {convert(x.real), convert(x.imaginary)};
  }

  Parts transform(const Node& old) {
    const Tensor& self = old.self();
    Parts x = parts_of(self);
    for (const int64_t dim : old.arg<Ints>("dim")) {
      if (!self.size(dim).is_concrete() || self.size(dim).value() > kLongestTransform) return {};
      x = transformed(*this, x, dim, old.arg<int64_t>("normalization"), old.arg<bool>("forward"));
    }
    return x;
  }

  Tensor on_part(const Node& old, Tensor Parts::*part) {
    const auto operand = [&](const Tensor& x) { return is_complex(x.dtype()) ? both_parts(x).*part : mapped(x); };
    const Value args = Value(old.args).map(operand, [&](const Size& symbol) { return mapped_size(symbol); });
    Node node = node_for(*old.op, args.get<Value::List>());
    if (const auto dtype = old.op->signature.dtype_position()) node.args[*dtype] = real_dtype(old.result().dtype());
    node.in_range = old.in_range;
    return append(std::move(node)).front().tensor();
  }

  Parts apart(const Tensor& pairs) { return {select(*this, pairs, -1, 0), select(*this, pairs, -1, 1)}; }

  Tensor interleaved(const Parts& x) {
    return cat(*this, {unsqueeze(*this, x.real, -1), unsqueeze(*this, x.imaginary, -1)}, -1);
  }

  Parts parts_of(const Tensor& old) {
    if (const auto found = parts_.find(old.id()); found != parts_.end()) return found->second;
    const Tensor whole = Rewriter::mapped(old);
    return is_complex(old.dtype()) ? apart((*this)("view_as_real_copy", {whole})) : Parts{whole};
  }

  Parts both_parts(const Value& old) {
    const Parts x = parts_of(old.tensor());
    return {x.real, x.imaginary ? x.imaginary : full(*this, x.real.shape(), 0, x.real.dtype())};
  }

  using Rewriter::mapped;
  Tensor mapped(const Tensor& old) override {
    if (parts_.count(old.id()) == 0) return Rewriter::mapped(old);
    return (*this)("view_as_complex_copy", {interleaved(both_parts(old))});
  }

  /// By the id of a value of the source graph.
  llvm::DenseMap<const void*, Parts> parts_;
};

}  // namespace

Graph without_complex_values(const Graph& graph) { return ComplexSplitter(graph).run(); }

}  // namespace primref
