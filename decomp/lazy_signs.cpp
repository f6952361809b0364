// In PyTorch, `conj` gives a view that is conjugated as it is read or written, and the `imag` of that view is negated.
// Here such a view becomes a plain view, and each node that uses it gets a copy with the signs applied.
//
//   before   c = conj(z);              y = mul(c[0], w)
//   after    c = permute(z, [0, 1]);   y = mul(conj_physical(c[0]), w)
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/prims/prims.h>

#include "passes.h"
#include "rewriter.h"

namespace primref {
namespace {

struct Signs {
  bool conjugates = false;
  bool negates = false;

  explicit operator bool() const { return conjugates || negates; }
  bool operator==(const Signs&) const = default;
};

struct SignOps {
  const Registry& ops = builtin_ops();
  const Op& conj = ops.at("_conj");
  const Op& neg = ops.at("_neg_view");
  const Op& real = ops.at("real");
  const Op& imag = ops.at("imag");
  const Op& set_ = ops.at("set_.source_Tensor");
  const Op& resolve_conj = ops.at("resolve_conj");
  const Op& resolve_neg = ops.at("resolve_neg");
};

const SignOps& sign_ops() {
  static const SignOps ops;
  return ops;
}

bool makes_lazy_view(const Node& node) {
  return node.op->gives_lazy_view && (node.is(sign_ops().neg) || is_complex(node.self().dtype()));
}

class SignResolver : GraphBuilder, public Rewriter {
 public:
  explicit SignResolver(const Scope& scope) : GraphBuilder(scope.ops()), Rewriter(scope, *this) {}

 private:
  Graph rewrite_region(const Scope& region) override { return SignResolver(region).run(); }
  Results rewrite(const Node& old) override { return resolve(mapped(old)); }
  Results call(const Op& op, Args args) override { return resolve(node_for(op, std::move(args))); }

  Tensor plain(std::string_view op, Args args) {
    return append(node_for(ops().at(op), std::move(args))).front().tensor();
  }

  Tensor signed_as(Signs signs, const Tensor& tensor) {
    signs_[tensor.id()] = signs;
    return tensor;
  }

  /// Applies the pending conjugation and negation. Each is its own inverse, so this serves for writing too.
  Tensor applied(Signs signs, const Tensor& tensor) {
    const Tensor conjugated = signs.conjugates ? plain("conj_physical", {tensor}) : tensor;
    return signs.negates ? plain("neg", {conjugated}) : conjugated;
  }

  Value as_read(const Value& value) {
    return value.map([&](const Tensor& tensor) { return applied(signs_.lookup(tensor.id()), tensor); });
  }

  Results resolve(Node node) {
    const auto has_signs = [&](const Tensor& operand) { return static_cast<bool>(signs_.lookup(operand.id())); };
    if (!makes_lazy_view(node) && !node.any_operand(has_signs)) return append(std::move(node));
    const Op& op = *node.op;
    if (op.is_known()) op.signature.complete(node.args, op.takes_numbers);
    if (const Tensor result = by_signs_alone(op, node.args)) return {result};
    if (!effects_of(node).writes.empty() || !op.regions.empty()) return on_copies(std::move(node));
    if (!op.is_known()) return op.kind == OpKind::view ? as_view(std::move(node)) : on_copies(std::move(node));
    Call call = plan(op, node.args);
    const auto is_view = [&](const Tensor& result) { return node.aliases_operand(result); };
    if (!op.uses_addresses && !Value(call.results).any_tensor(is_view)) return on_copies(std::move(node));
    if (!op.rule) return as_view(std::move(node));
    op.rule(call);
    return std::move(call.results);
  }

  /// Null for an op that takes no notice of signs.
  Tensor by_signs_alone(const Op& op, const Args& args) {
    const auto* self = args.front().get_if<Tensor>();
    if (self == nullptr) return {};
    const auto [conjugates, negates] = signs_.lookup(self->id());
    const SignOps& known = sign_ops();
    if (&op == &known.conj || &op == &known.neg)
      return signed_as({conjugates != (&op == &known.conj), negates != (&op == &known.neg)},
                       plain("permute", {*self, iota(self->rank())}));
    if (&op == &known.set_ &&
        signs_.lookup(op.signature.argument(args, "source").tensor().id()) != Signs{conjugates, negates}) {
      fail(ErrorKind::unsupported,
           "set_ would give {} the memory of a tensor that is conjugated or negated otherwise; resolve both first",
           *self);
    }
    if (&op == &known.real) return signed_as({false, negates}, plain("real", args));
    if (&op == &known.imag) return signed_as({false, negates != conjugates}, plain("imag", args));
    if ((&op == &known.resolve_conj && conjugates) || (&op == &known.resolve_neg && negates))
      return as_read(*self).tensor();
    if ((&op == &aten().view_as_real && conjugates) || &op == &aten().view_dtype)
      fail("the bytes of {} are not its values, since it is conjugated or negated as it is read; resolve it first",
           *self);
    return {};
  }

  Results as_view(Node node) {
    const Signs signs = signs_.lookup(node.self().id());
    Results results = append(std::move(node));
    Value(results).for_each_tensor([&](const Tensor& result) { signed_as(signs, result); });
    return results;
  }

  Results on_copies(Node node) {
    Tensors written;
    effects_of(node).for_each_changed([&](const Tensor& target) {
      if (signs_.lookup(target.id())) written.push_back(target);
    });
    llvm::DenseMap<const void*, Tensor> copies;
    const auto copy_of = [&](const Tensor& operand) {
      if (copies.count(operand.id()) == 0) copies[operand.id()] = as_read(operand).tensor();
      return copies[operand.id()];
    };
    for (Value& arg : node.args) arg = arg.map(copy_of);
    if (!written.empty() && !node.op->is_known())
      fail(ErrorKind::unsupported, "{} may write to {}, which is conjugated or negated as it is read", node.op->name(),
           written.front());
    Results results = append(std::move(node));
    for (const Tensor& target : written) {
      const Tensor& copy = copies[target.id()];
      const Signs signs = signs_.lookup(target.id());
      signed_as(signs, plain("copy_", {target, applied(signs, copy)}));
      for (Value& result : results) {
        if (result.get_if<Tensor>() != nullptr && same_window(result.tensor(), copy)) result = target;
      }
    }
    return results;
  }

  /// An output that is a lazy view becomes a copy with the signs applied, and the copy takes over the output's name.
  std::vector<Output> outputs() override {
    std::vector<Output> results = Rewriter::outputs();
    for (Output& output : results) {
      const auto* view = output.value.get_if<Tensor>();
      if (view == nullptr || !signs_.lookup(view->id())) continue;
      if (name_of(*view) == output.name) rename(*view, names.take(output.name + "_view"));
      output.value = as_read(output.value);
      rename(output.value.tensor(), output.name);
    }
    return results;
  }

  std::vector<Mutation> mutations() override {
    std::vector<Mutation> written = Rewriter::mutations();
    for (Mutation& mutation : written) mutation.value = as_read(mutation.value).tensor();
    return written;
  }

  /// By the ids of the new graph's tensors.
  llvm::DenseMap<const void*, Signs> signs_;
};

}  // namespace

Outcome without_lazy_signs(const Graph& graph) {
  if (!any_node(graph, makes_lazy_view)) return std::nullopt;
  return SignResolver(graph).run();
}

}  // namespace primref
