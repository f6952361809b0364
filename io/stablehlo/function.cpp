#include "function.h"

#include <llvm/Support/SaveAndRestore.h>
#include <primref/meta/dims.h>

#include "emit/arithmetic.h"
#include "numerics.h"
#include "table.h"

namespace primref::hlo {

Function::Function(Module& module) : emit::Function(table().target), module(module) {}

void Function::add_line(std::string_view text, llvm::ArrayRef<Ssa> results, llvm::ArrayRef<Ssa> operands) {
  Line& line = lines_.emplace_back();
  line.text = fmt::format("{:{}}{}{}{}{}\n", "", 2 * depth_, names_of(results), results.empty() ? "" : " = ", text,
                          source_ != nullptr ? location_of(*source_) : "");
  for (const Ssa& result : results) line.results.push_back(result.id);
  for (const Ssa& operand : operands) line.operands.push_back(operand.id);
}

/// No op has a side effect, and those that a later op has absorbed are left out.
std::string Function::live_lines() {
  for (Line& line : llvm::reverse(lines_)) {
    if (line.results.empty() || llvm::any_of(line.results, [&](int64_t id) { return used_.contains(id); })) {
      used_.insert(line.operands.begin(), line.operands.end());
    } else {
      line.text.clear();
    }
  }
  std::string text;
  for (const Line& line : lines_) text += line.text;
  return text;
}

Ssas Function::op(std::string_view name, llvm::ArrayRef<Ssa> operands, Ssas results, std::string_view attributes,
                  std::string_view regions) {
  for (Ssa& result : results) result = fresh(result.dtype, result.shape);
  std::string text = fmt::format("\"{}{}\"({})", name.find('.') == std::string_view::npos ? "stablehlo." : "", name,
                                 names_of(operands));
  if (!regions.empty()) text += fmt::format(" ({})", regions);
  if (!attributes.empty()) text += fmt::format(" {{{}}}", attributes);
  text += fmt::format(" : ({}) -> {}", types_of(operands),
                      results.size() == 1 ? type_of(results.front()) : "(" + types_of(results) + ")");
  add_line(text, results, operands);
  return results;
}

Ssa Function::op(std::string_view name, llvm::ArrayRef<Ssa> operands, DType dtype, Sizes shape,
                 std::string_view attributes, std::string_view regions) {
  return op(name, operands, Ssas{Ssa{.dtype = dtype, .shape = to_shape(shape)}}, attributes, regions).front();
}

std::string Function::region(llvm::ArrayRef<Ssa> arguments, llvm::function_ref<Ssas(llvm::ArrayRef<Ssa>)> body) {
  const std::string indent(2 * depth_, ' ');
  const llvm::SaveAndRestore<size_t> deeper(depth_, depth_ + 1);
  // Sizes may be read from around a region, but the body of a reduction must have its own constants.
  const llvm::SaveAndRestore<llvm::StringMap<Ssa>> outer_sizes(sizes_);
  llvm::StringMap<Ssa> outer_constants = std::exchange(constants_, {});
  std::vector<Line> outer_lines = std::exchange(lines_, {});
  Ssas own;
  for (const Ssa& argument : arguments) own.push_back(fresh(argument.dtype, argument.shape));
  op("return", body(own), Ssas());
  const std::string label = own.empty() ? "" : fmt::format("{}^bb0({}):\n", indent, joined(own, ", ", declaration_of));
  std::string text = fmt::format("{{\n{}{}{}}}", label, live_lines(), indent);
  constants_ = std::move(outer_constants);
  lines_ = std::move(outer_lines);
  return text;
}

std::string Function::combiner(Combine how, DType dtype) {
  const Ssa element{.dtype = dtype};
  return region({element, element}, [&](llvm::ArrayRef<Ssa> pair) {
    return Ssas{combined(how, Expr(*this, pair[0]), Expr(*this, pair[1]))};
  });
}

std::string Function::finish(llvm::ArrayRef<Ssa> results) {
  op("func.return", results, Ssas());
  return live_lines();
}

Ssas Function::emit(const Node& node) {
  const Op& op = *node.op;
  if (!op.is_known())
    fail(ErrorKind::unsupported, "{} is unknown to primref, so it has no StableHLO; give it a rule", op.name());
  writes_cache_ = cache_writers_.erase(&node);
  const auto row = table().rows.find(&op);
  const bool is_composite = row == table().rows.end() || (kept.contains(&op) && op.regions.empty());
  return is_composite ? composite({*this, node}) : row->second({*this, node});
}

Ssas Function::add_graph(const Graph& graph, llvm::ArrayRef<Ssa> inputs) {
  find_cache_writers(graph);
  const Sensitivity own(graph);
  const llvm::SaveAndRestore<const Sensitivity*> sensitivity(sensitivity_, &own);
  return emit::Function::add_graph(graph, inputs);
}

Ssa Function::finished(const Tensor& result, const Ssa& value) {
  return sensitivity_->must_pin(result) ? pinned({*this, value}) : value;
}

Ssa Function::convert(const Ssa& x, DType dtype) {
  const bool is_to_float8 = x.dtype != dtype && is_floating(dtype) && !has_arithmetic(dtype);
  return is_to_float8 ? as_float8({*this, x}, dtype) : emit::Function::convert(x, dtype);
}

Ssa Function::embedded(const Input& weight) {
  const Tensor& tensor = weight.value.tensor();
  // Releases of MLIR differ in how they pack bools into hex digits.
  const DType stored = tensor.dtype() == DType::boolean ? DType::uint8 : tensor.dtype();
  return convert(weights.emplace_back(&weight, fresh(stored, tensor.shape())).second, tensor.dtype());
}

Ssa Function::constant(const Scalar& number, DType dtype) {
  const std::string text =
      fmt::format("stablehlo.constant dense<{}> : {}", literal_of(number, dtype), type_of(dtype, {}));
  Ssa& known = constants_[text];
  if (!known) add_line(text, known = fresh(dtype, {}), {});
  return known;
}

Ssa Function::constant_list(const Ints& numbers) {
  Ssa list = fresh(DType::int64, Size(std::ssize(numbers)));
  add_line(fmt::format("stablehlo.constant dense<{}> : {}", numbers.empty() ? "" : "[" + joined(numbers) + "]",
                       type_of(list)),
           list, {});
  return list;
}

Ssa Function::basic(Basic name, llvm::ArrayRef<Ssa> operands, DType dtype) {
  const Shape& shape = operands.back().shape;
  const bool compares = name >= Basic::eq;
  Ssa result =
      op(compares ? "compare" : name_of(name), operands, dtype, shape,
         compares ? fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", name_of(name)) : "");
  if (name == Basic::convert && is_half(operands.front().dtype) && dtype == DType::float32)
    widenings_[result.id] = operands.front();
  return result;
}

Ssa Function::before_widening(const Ssa& x) const {
  const auto found = widenings_.find(x.id);
  return found != widenings_.end() ? found->second : x;
}

Ssa Function::reduce(const Ssa& x, const Ints& dims, Combine how) {
  Shape shape = x.shape;
  for (const int64_t dim : llvm::reverse(dims)) shape = without_dim(shape, dim);
  return op("reduce", {x, constant(identity_of(how, x.dtype), x.dtype)}, x.dtype, shape,
            "dimensions = " + array_of(dims), combiner(how, x.dtype));
}

/// IREE has `rng` only for floats.
Ssa Function::arbitrary_key() {
  const Shape words{2};
  const Ssa drawn = op("rng", {constant(0, DType::float32), constant(1, DType::float32), vector_of(words)},
                       DType::float32, words, "rng_distribution = #stablehlo<rng_distribution UNIFORM>");
  return basic(Basic::bitcast, drawn, DType::uint32);
}

}  // namespace primref::hlo
