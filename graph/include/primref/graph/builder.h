// The interface that rules are written against, so that one function both computes and traces.
//
//   Tensor softplus(Builder& b, const Tensor& x) { return b("log1p", {b("exp", {x})}); }
#pragma once

#include <primref/core/size_facts.h>
#include <primref/graph/registry.h>

namespace primref {

/// What rules are written against. An eager builder computes each call; a graph builder emits a node for it.
class Builder {
 public:
  explicit Builder(const Registry& ops) : ops_(ops) {}
  Builder(const Builder&) = delete;
  virtual ~Builder() = default;

  /// Arguments go in the signature's order, keyword-only ones included. Trailing ones with defaults may be left out.
  virtual Results call(const Op& op, Args args) = 0;

  /// The same by name, for an op with one tensor result.
  Tensor operator()(std::string_view op, Args args);
  /// Spares each caller the code that makes and frees a vector.
  Tensor operator()(std::string_view op, std::initializer_list<Value> args);

  /// Runs a region on these inputs, or adds its nodes to the graph being built. The caller gives up the first `owned`
  /// of them, so their memory may be used again.
  virtual Results call_region(const Graph& /*region*/, const Args& /*inputs*/, size_t /*owned*/ = 0) {
    fail(ErrorKind::unsupported, "this builder cannot enter a region");
  }

  const Registry& ops() const { return ops_; }

  /// What the asserts so far have said about symbolic sizes.
  SizeFacts asserted;

 protected:
  /// Learns from the call, if it is an assert on sizes.
  void note_assertion(const Op& op, const Args& args) {
    if (op.asserts_sizes) asserted.assume(unpack<Size>(args.front()) != 0);
  }

 private:
  const Registry& ops_;
};

/// Runs only the meta rule of each call, and records nothing.
class MetaBuilder : public Builder {
 public:
  using Builder::Builder;
  Results call(const Op& op, Args args) override { return Call(*this, op, std::move(args)).results; }
};

}  // namespace primref
