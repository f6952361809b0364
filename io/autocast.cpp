#include "autocast.h"

#include <primref/graph/schemas.h>
#include <primref/prims/prims.h>

namespace primref {
namespace {

bool is_eligible(const Tensor& tensor) { return is_floating(tensor.dtype()) && tensor.dtype() != DType::float64; }

bool any_tensor(const Args& args, llvm::function_ref<bool(const Tensor&)> holds) {
  bool found = false;
  for (const Value& arg : args) arg.for_each_tensor([&](const Tensor& tensor) { found = found || holds(tensor); });
  return found;
}

Args with_eligible_replaced(Args args, llvm::function_ref<Tensor(const Tensor&)> replace) {
  for (Value& arg : args)
    arg =
        arg.map([&](const Tensor& tensor) { return is_eligible(tensor) ? replace(tensor) : tensor; }, std::identity());
  return args;
}

/// Whether the op gives the recorded dtypes if its eligible arguments have `dtype`, or stay as they are.
bool gives(GraphBuilder& b, const Op& op, const Args& args, std::optional<DType> dtype,
           llvm::ArrayRef<std::optional<DType>> recorded) {
  const auto as_cast = [&](const Tensor& tensor) {
    return dtype.value_or(tensor.dtype()) == tensor.dtype()
               ? tensor
               : Tensor::fresh(*dtype, tensor.shape(), strides_like(tensor));
  };
  try {
    const Results results = Call(b, op, with_eligible_replaced(args, as_cast)).results;
    return llvm::all_of(llvm::zip(results, recorded), [](const auto& pair) {
      const auto* tensor = std::get<0>(pair).template get_if<Tensor>();
      return tensor == nullptr || std::get<1>(pair).value_or(tensor->dtype()) == tensor->dtype();
    });
  } catch (const Error&) {
    return false;
  }
}

/// The node as the only one of a region in which autocast is on.
Results append_wrapped(GraphBuilder& b, std::string_view device, DType dtype, const Node& node) {
  Args operands;
  Args inputs;
  llvm::DenseMap<const void*, Tensor> inner;
  node.for_each_operand([&](const Tensor& operand) {
    if (inner.count(operand.id()) != 0) return;
    operands.emplace_back(operand);
    inputs.emplace_back(inner[operand.id()] = Tensor(operand.dtype(), operand.shape(), operand.strides(),
                                                     operand.offset(), std::make_shared<Storage>()));
  });
  const auto fresh = [](const Tensor& like) {
    return Tensor(like.dtype(), like.shape(), like.strides(), like.offset(), std::make_shared<Storage>());
  };
  const auto body = [&](GraphBuilder& region, const Args& /*inputs*/) {
    Node only{.op = node.op, .origin = node.origin};
    for (const Value& arg : node.args)
      only.args.push_back(arg.map([&](const Tensor& operand) { return inner[operand.id()]; }, std::identity()));
    for (const Value& result : node.results) only.results.push_back(result.map(fresh, std::identity()));
    return region.append(std::move(only));
  };
  Node wrapper = node;
  wrapper.args = {device, dtype, true, false, build_region(b, inputs, body)};
  llvm::append_range(wrapper.args, operands);
  // The wrapper has no effects but those of its op.
  const std::string parameters =
      joined(iota(std::ssize(wrapper.args)), ", ", [](int64_t i) { return fmt::format("Any a{}", i); });
  const std::string schema =
      node.op->schema.empty() ? "" : fmt::format("higher_order::wrap_with_autocast({}) -> Any[]", parameters);
  wrapper.op = unknown_op(kAutocastOp, std::vector<Parameter>(wrapper.args.size()), true, schema);
  return b.append(std::move(wrapper));
}

}  // namespace

AutocastState AutocastState::entered(llvm::ArrayRef<Value> settings) const {
  AutocastState inner = *this;
  const std::string& device = settings[0].get<std::string>();
  const DType usual = device == "cpu" ? DType::bfloat16 : DType::float16;
  inner.dtypes_[device] =
      unpack<std::optional<DType>>(settings[1]).value_or(dtypes_.contains(device) ? dtypes_.at(device) : usual);
  if (!unpack<std::optional<bool>>(settings[2]).value_or(true)) inner.dtypes_.erase(device);
  return inner;
}

bool AutocastState::cast_arguments(GraphBuilder& b, std::string_view device, const Op& op, Args& args,
                                   llvm::ArrayRef<std::optional<DType>> recorded) const {
  device = device.substr(0, device.find(':'));
  const auto found = dtypes_.find(device);
  // Autocast leaves writes and views alone, and reaches the ops of a region one by one.
  const bool is_exempt = !op.signature.writes.empty() || op.kind == OpKind::view || !op.regions.empty();
  if (found == dtypes_.end() || is_exempt || !any_tensor(args, is_eligible)) return true;
  const DType low = found->second;
  const std::string_view schema = pytorch_schema(op.name());
  const auto has_policy = [&](std::string_view policy) {
    return has_tag(schema, fmt::format("{}_autocast={}", device, policy));
  };
  const auto cast_to = [&](DType dtype) {
    args = with_eligible_replaced(std::move(args), [&](const Tensor& tensor) { return cast(b, tensor, dtype); });
    return true;
  };
  if (has_policy("lower")) return cast_to(low);
  if (has_policy("float32")) return cast_to(DType::float32);
  if (has_policy("promote"))
    return cast_to(
        any_tensor(args, [](const Tensor& tensor) { return tensor.dtype() == DType::float32; }) ? DType::float32 : low);
  if (const auto position = op.signature.dtype_position(); position && has_policy("dtype")) {
    if (args[*position].is_none() && is_eligible(args.front().tensor())) args[*position] = DType::float32;
    return true;
  }
  const bool has_table = device == "cpu" || device == "cuda";
  if (has_table && !schema.empty() && !has_tag(schema, "composite") && !has_policy("other") && !has_policy("dtype"))
    return true;
  // Autocast acts on the ops that PyTorch composes this one from, as on the `bmm` of an `einsum`. The dtypes that the
  // export saw show what came of that.
  if (!op.is_known()) return false;
  if (gives(b, op, args, std::nullopt, recorded)) return true;
  for (const DType dtype : {low, DType::float32}) {
    if (gives(b, op, args, dtype, recorded)) return cast_to(dtype);
  }
  return false;
}

Results AutocastState::append_unknown(GraphBuilder& b, std::string_view device, Node node) const {
  if (node.results.empty() || cast_arguments(b, device, *node.op, node.args, {})) return b.append(std::move(node));
  device = device.substr(0, device.find(':'));
  return append_wrapped(b, device, dtypes_.find(device)->second, node);
}

}  // namespace primref
