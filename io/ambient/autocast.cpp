#include "autocast.h"

#include <primref/decomp/decompose.h>
#include <primref/graph/schemas.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

namespace primref {
namespace {

bool is_eligible(const Tensor& tensor) { return is_floating(tensor.dtype()) && tensor.dtype() != DType::float64; }

std::string_view type_of(std::string_view device) { return device.substr(0, device.find(':')); }

/// Autocast on one type of device. This builder casts each call's arguments as PyTorch's dispatcher would, and passes
/// the call on.
class Autocaster : public Builder {
 public:
  Autocaster(Builder& outer, std::string_view device, DType low)
      : Builder(outer.ops()), outer_(outer), device_(type_of(device)), low_(low) {
    asserted.build_on(outer.asserted);
  }

  Results call(const Op& op, Args args) override {
    op.signature.complete(args, op.takes_numbers);
    for (const Region& region : op.regions) {
      Value& graph = args[*op.signature.position_of(region.parameter)];
      graph = with_casts(*graph.get<Value::Subgraph>());
    }
    if (!apply_policy(op, args) && changes_calls_within(op, args, {})) return expand(op, std::move(args));
    return outer_.call(op, std::move(args));
  }

  /// Returns false if autocast has no policy for the op itself, and so may act on the ops within the op.
  bool apply_policy(const Op& op, Args& args) {
    // Autocast leaves writes and views alone, and reaches the ops of a region one by one.
    const bool is_exempt = !op.signature.writes.empty() || op.kind == OpKind::view || !op.regions.empty();
    if (is_exempt || !any_tensor(args, is_eligible)) return true;
    const std::string_view schema = pytorch_schema(op.name());
    const auto has_policy = [&](std::string_view policy) {
      return has_tag(schema, fmt::format("{}_autocast={}", device_, policy));
    };
    if (has_policy("lower")) return cast_to(low_, args);
    if (has_policy("float32")) return cast_to(DType::float32, args);
    const auto is_single = [](const Tensor& tensor) { return tensor.dtype() == DType::float32; };
    if (has_policy("promote")) return cast_to(any_tensor(args, is_single) ? DType::float32 : low_, args);
    if (const auto position = op.signature.dtype_position(); position && has_policy("dtype")) {
      if (!args[*position].is_none() || !is_eligible(args.front().tensor())) return true;
      args[*position] = DType::float32;
      return has_changed = true;
    }
    const bool has_table = device_ == "cpu" || device_ == "cuda";
    return has_table && !schema.empty() && !has_tag(schema, "composite") && !has_policy("other") &&
           !has_policy("dtype") && !hides_autocast_from_export(op);
  }

  bool cast_to(DType dtype, Args& args) {
    const auto converted = [&](const Tensor& tensor) {
      if (!is_eligible(tensor) || tensor.dtype() == dtype) return tensor;
      has_changed = true;
      return cast(outer_, tensor, dtype);
    };
    for (Value& arg : args) arg = arg.map(converted, std::identity());
    return true;
  }

  /// Whether autocast changes a call that the op's rule makes, with results of these dtypes.
  bool changes_calls_within(const Op& op, const Args& args, RecordedDTypes recorded) const {
    if (!op.rule || !op.indices.name.empty()) return false;
    Planner planner(*this);
    Autocaster rehearsal(planner, device_, low_);
    return planner.gives(recorded, [&](Builder&) { return rehearsal.expand(op, args); }) && rehearsal.has_changed;
  }

  /// The rule stands for the ops from which PyTorch composes this op. A composite's meta rule is skipped, since it
  /// would refuse the mixed dtypes that autocast accepts.
  Results expand(const Op& op, Args args) {
    Call call =
        op.form == Op::Form::composite ? Call(*this, op, std::move(args), Results()) : Call(*this, op, std::move(args));
    for (const Deferred& check : call.checks.deferred())
      require(outer_, check.condition, op.signature.base + ": " + check.message);
    op.rule(call);
    return std::move(call.results);
  }

  /// Whether any call has been given other arguments.
  bool has_changed = false;

 private:
  /// For the body of a loop that a rule has made.
  Value with_casts(const Graph& region) {
    return Value::Subgraph(std::make_shared<Graph>(with_nodes_replaced(region, [&](GraphBuilder& b, Node node) {
      Autocaster inner(b, device_, low_);
      if (node.op->regions.empty()) inner.apply_policy(*node.op, node.args);
      has_changed = has_changed || inner.has_changed;
      return b.append(std::move(node));
    })));
  }

  Builder& outer_;
  std::string_view device_;
  DType low_;
};

/// The node as the only one of a region in which autocast is on or off.
Results append_wrapped(GraphBuilder& b, std::string_view device, DType dtype, bool is_on, const Node& node) {
  const auto fresh = [](const Tensor& like) {
    return Tensor(like.dtype(), like.shape(), like.strides(), like.offset(), std::make_shared<Storage>());
  };
  Args operands;
  Args inputs;
  llvm::DenseMap<const void*, Tensor> inner;
  node.for_each_operand([&](const Tensor& operand) {
    if (inner.count(operand.id()) != 0) return;
    operands.emplace_back(operand);
    inputs.emplace_back(inner[operand.id()] = fresh(operand));
  });
  const auto body = [&](GraphBuilder& region, const Args& /*inputs*/) {
    Node only{.op = node.op, .origin = node.origin};
    for (const Value& arg : node.args)
      only.args.push_back(arg.map([&](const Tensor& operand) { return inner[operand.id()]; }, std::identity()));
    for (const Value& result : node.results) only.results.push_back(result.map(fresh, std::identity()));
    return region.append(std::move(only));
  };
  Node wrapper{.results = node.results, .names = node.names, .origin = node.origin};
  wrapper.args = {type_of(device), dtype, is_on, false, build_region(b, inputs, body)};
  llvm::append_range(wrapper.args, operands);
  // The wrapper has no effects but those of its op.
  const std::string parameters =
      joined(iota(std::ssize(wrapper.args)), ", ", [](int64_t i) { return fmt::format("Any a{}", i); });
  const bool has_known_effects = node.op->is_known() || !node.op->schema.empty();
  const std::string schema =
      has_known_effects ? fmt::format("higher_order::wrap_with_autocast({}) -> Any[]", parameters) : "";
  wrapper.op = unknown_op(kAutocastOp, std::vector<Parameter>(wrapper.args.size()), true, schema);
  return b.append(std::move(wrapper));
}

}  // namespace

bool hides_autocast_from_export(const Op& op) {
  static const std::array kOps{builtin_ops().find("affine_grid_generator"), builtin_ops().find("_trilinear")};
  return llvm::is_contained(kOps, &op);
}

AutocastState AutocastState::entered(llvm::ArrayRef<Value> settings) const {
  AutocastState inner = *this;
  const std::string device(type_of(settings[0].get<std::string>()));
  const DType usual = device == "cpu" ? DType::bfloat16 : DType::float16;
  inner.dtypes[device] = unpack<std::optional<DType>>(settings[1]).value_or(dtype_on(device).value_or(usual));
  if (!unpack<std::optional<bool>>(settings[2]).value_or(true)) inner.dtypes.erase(device);
  return inner;
}

std::optional<DType> AutocastState::dtype_on(std::string_view device) const {
  const auto found = dtypes.find(type_of(device));
  return found != dtypes.end() ? std::optional(found->second) : std::nullopt;
}

Tensor AutocastState::in_low_precision(Builder& b, std::string_view device, const Tensor& tensor) const {
  const std::optional<DType> low = dtype_on(device);
  return low && is_eligible(tensor) ? cast(b, tensor, *low) : tensor;
}

std::optional<Results> AutocastState::spell_out(Builder& b, std::string_view device, const Op& op, Args& args,
                                                RecordedDTypes recorded) const {
  const std::optional<DType> low = dtype_on(device);
  if (!low) return std::nullopt;
  op.signature.complete(args, op.takes_numbers);
  Autocaster caster(b, device, *low);
  if (caster.apply_policy(op, args)) return std::nullopt;
  if (caster.changes_calls_within(op, args, hides_autocast_from_export(op) ? RecordedDTypes() : recorded))
    return caster.expand(op, args);
  // PyTorch composes the op differently from primref's rule. So look for casts that give the dtypes that the export
  // recorded.
  Planner planner(b);
  if (planner.gives(recorded, [&](Builder& on) { return on.call(op, args); })) return std::nullopt;
  for (const DType dtype : {*low, DType::float32}) {
    const auto with_casts = [&](Builder& on) {
      Args converted = args;
      Autocaster(on, device, *low).cast_to(dtype, converted);
      return on.call(op, std::move(converted));
    };
    if (planner.gives(recorded, with_casts) && caster.cast_to(dtype, args)) return std::nullopt;
  }
  fail(ErrorKind::unsupported, "primref cannot tell what autocast does within {}", op.name());
}

Results AutocastState::append_unknown(GraphBuilder& b, std::string_view device, Node node) const {
  const std::optional<DType> low = dtype_on(device);
  if (!low || node.results.empty() || Autocaster(b, device, *low).apply_policy(*node.op, node.args))
    return b.append(std::move(node));
  return append_wrapped(b, device, *low, true, node);
}

Results AutocastState::append_shielded(GraphBuilder& b, std::string_view device, Node node) const {
  const std::optional<DType> low = dtype_on(device);
  if (!low || !node.op->is_known() || !node.op->regions.empty()) return b.append(std::move(node));
  Planner planner(b);
  Autocaster rehearsal(planner, device, *low);
  Args args = node.args;
  const bool is_changed = rehearsal.apply_policy(*node.op, args) ? rehearsal.has_changed
                                                                 : rehearsal.changes_calls_within(*node.op, args, {});
  return is_changed ? append_wrapped(b, device, *low, false, node) : b.append(std::move(node));
}

}  // namespace primref
