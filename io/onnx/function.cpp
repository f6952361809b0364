#include "function.h"

#include <llvm/Support/SaveAndRestore.h>
#include <primref/core/elements.h>

#include "complex.h"
#include "emit/single_call.h"
#include "table.h"

namespace primref::onnx {
namespace {

/// The dtypes that hold each value of this one, or at least its bits, narrowest first.
llvm::SmallVector<DType, 4> wider_dtypes(DType dtype) {
  using enum DType;
  if (dtype == boolean) return {uint8, int32, int64, float32};
  if (is_floating(dtype))
    return size_of(dtype) < 4 ? llvm::SmallVector<DType, 4>{float32} : llvm::SmallVector<DType, 4>{};
  if (size_of(dtype) < 4) return {int32, int64};
  return {int64};
}

std::string bytes_of(DType dtype, llvm::ArrayRef<Scalar> elements) {
  const Tensor tensor = make_tensor(dtype, Size(std::ssize(elements)), elements);
  return {reinterpret_cast<const char*>(tensor.data()), elements.size() * size_of(dtype)};
}

/// The first opset that has the operator, where that is not the oldest that primref writes.
int64_t first_opset_of(std::string_view type) { return type == "Gelu" ? 20 : type == "RMSNormalization" ? 23 : 0; }

/// The first input that holds data. A profile lists the dtypes of that one.
size_t first_data_input(std::string_view type) { return type == "Where" ? 1 : 0; }

}  // namespace

Function::Function(const OnnxOptions& options, const Registry& ops)
    : emit::Function(options.profile.target), options(options), ops_(ops), target_(real_target(options.profile)) {
  checked_zero = constant_list({0});
}

std::optional<DType> Function::working_dtype(std::string_view type, DType dtype) const {
  if (options.opset < first_opset_of(type)) return std::nullopt;
  const DTypeSet listed = options.profile.operators.lookup(type);
  if (listed.contains(dtype)) return dtype;
  for (const DType wider : wider_dtypes(dtype)) {
    if (listed.contains(wider)) return wider;
  }
  return std::nullopt;
}

Ssas Function::add(std::string_view type, llvm::ArrayRef<Ssa> inputs, Ssas results, Attributes attributes) {
  const bool has_body = llvm::any_of(
      attributes, [](const Attribute& one) { return std::holds_alternative<std::shared_ptr<Body>>(one.value); });
  bool is_known = !has_body && !type.starts_with("Random");
  Operation operation{.type = type, .attributes = std::move(attributes)};
  for (const Ssa& input : inputs) {
    operation.inputs.push_back(materialized(input).id);
    is_known = is_known && (!input || is_constant(input));
  }
  for (Ssa& result : results) {
    result = fresh(result.dtype, result.shape);
    operation.outputs.push_back(result.id);
    if (is_known) constants_.insert(result.id);
  }
  if (source_ != nullptr) operation.origin = source_->origin;
  operation.stem = source_ != nullptr && !source_->names.empty() ? source_->names.front() : "size";
  current.operations.push_back(std::move(operation));
  return results;
}

Ssas Function::op(std::string_view type, Ssas inputs, Ssas results, Attributes attributes) {
  const DType given = (inputs[first_data_input(type)] ? inputs[first_data_input(type)] : inputs.back()).dtype;
  const std::optional<DType> working = working_dtype(type, given);
  if (!working)
    fail(ErrorKind::unsupported, "it needs ONNX's {} for {}, which the target '{}' does not have at opset {}", type,
         given, options.profile.target.name, options.opset);
  if (*working == given) return add(type, inputs, std::move(results), std::move(attributes));
  for (Ssa& input : llvm::drop_begin(inputs, first_data_input(type))) {
    if (input && input.dtype == given) input = convert(input, *working);
  }
  Ssas wide = results;
  for (Ssa& result : wide) {
    if (result.dtype == given) result.dtype = *working;
  }
  wide = add(type, inputs, std::move(wide), std::move(attributes));
  for (size_t i = 0; i < results.size(); ++i) results[i] = convert(wide[i], results[i].dtype);
  return results;
}

Expr Function::op(std::string_view type, Ssas inputs, DType dtype, Sizes shape, Attributes attributes) {
  const Ssa result{.dtype = dtype, .shape = to_shape(shape)};
  return {*this, op(type, std::move(inputs), Ssas{result}, std::move(attributes)).front()};
}

Expr Function::map(std::string_view type, Ssas inputs, Attributes attributes) {
  const Ssa first = inputs.front();
  return op(type, std::move(inputs), first.dtype, first.shape, std::move(attributes));
}

Ssa Function::own_constant(DType dtype, Sizes shape, llvm::ArrayRef<Scalar> elements) {
  initializers.push_back({fresh(dtype, shape), nullptr, bytes_of(dtype, elements)});
  constants_.insert(initializers.back().value.id);
  return initializers.back().value;
}

Ssa Function::constant_tensor(DType dtype, Sizes shape, llvm::ArrayRef<Scalar> elements) {
  Ssa& known = small_constants_[fmt::format("{}{}{}", dtype, describe(shape), bytes_of(dtype, elements))];
  if (!known) known = own_constant(dtype, shape, elements);
  return known;
}

Ssa Function::constant(const Scalar& number, DType dtype) {
  Ssa element = constant_tensor(dtype, {}, number);
  element.fill = number;
  return element;
}

Ssa Function::constant_list(const Ints& numbers) {
  return constant_tensor(DType::int64, Size(std::ssize(numbers)), std::vector<Scalar>(numbers.begin(), numbers.end()));
}

Ssa Function::embedded(const Input& weight) {
  Ssa value = argument_for(weight.value);
  initializers.push_back({value, &weight});
  constants_.insert(value.id);
  return value;
}

const Input* Function::weight_of(const Ssa& x) const {
  const auto found = llvm::find_if(initializers, [&](const Initializer& one) { return one.value.id == x.id; });
  return found != initializers.end() ? found->weight : nullptr;
}

Ssas Function::emit(const Node& node) {
  if (!node.op->is_known())
    fail(ErrorKind::unsupported, "{} is unknown to primref, so it has no ONNX; give it a rule", node.op->name());
  const auto row = table().rows.find(node.op.get());
  if (row == table().rows.end()) return by_rule(node);
  const Ssas results = row->second({*this, node});
  return results.size() == 1 && !results.front() ? by_rule(node) : results;
}

Ssas Function::by_rule(const Node& node) {
  if (!target_.lists(*node.op) || !node.op->regions.empty())
    fail(ErrorKind::unsupported, "ONNX has nothing that computes this call of {}", node.op->name());
  const llvm::SaveAndRestore<Target> whole(target_);
  target_.ops.erase(node.op.get());
  target_.excluded.insert(node.op.get());
  Args operands;
  const Graph lowered =
      decompose(emit::call_as_graph(node, ops_, operands), {.target = target_, .checks = options.checks});
  const Ssas inputs = emit::values_for(*this, operands);

  // The sizes that depend on data within the rule may have the names of others around it.
  llvm::StringMap<Ssa> visible;
  for (const Input& input : lowered.inputs)
    for_each_symbol_in(input.value, [&](const Size& symbol) { visible[brief(symbol)] = number(as_scalar(symbol)); });
  const Ssas outputs = with_own_sizes([&] {
    sizes_ = std::move(visible);
    Ssas values = add_graph(lowered, inputs);
    // An Identity hides how a value with such a size was made, so that no later step looks back into the rule's sizes.
    for (Ssa& value : values) {
      if (!is_concrete(value.shape)) value = map("Identity", {value});
    }
    return values;
  });
  Ssas tensors;
  for (const auto& [result, output] : llvm::zip(node.results, outputs)) {
    const auto* tensor = result.get_if<Tensor>();
    if (tensor != nullptr) tensors.push_back(output);
    if (tensor != nullptr ? is_concrete(tensor->shape()) : result.expression_if() == nullptr) continue;
    if (tensor != nullptr) tensors.back().shape = tensor->shape();
    bind_symbols(emit::Declared{result, tensor != nullptr ? tensors.back() : output});
  }
  return tensors;
}

}  // namespace primref::onnx
