#include "export_guards.h"

#include <llvm/ADT/StringExtras.h>
#include <primref/io/exported_program.h>
#include <primref/prims/asserts.h>

#include "export_json.h"
#include "input_paths.h"
#include "overlap_guard.h"

namespace primref {
namespace {

bool is_in_name(char c) { return llvm::isAlnum(c) || c == '_'; }

/// Reads what follows an input's path: ".size()[1]", or nothing for a number.
Size read_property(llvm::StringRef& rest, const Value& input) {
  if (const auto* number = input.get_if<Scalar>(); number != nullptr && number->category() <= Category::integer)
    return number->encoded();
  const Tensor& tensor = input.tensor();
  if (rest.consume_front(".storage_offset()")) return tensor.offset();
  if (rest.consume_front(".numel()")) return tensor.numel();
  if (rest.consume_front(".dim()") || rest.consume_front(".ndim")) return tensor.rank();
  const bool is_size = rest.consume_front(".size()[") || rest.consume_front(".shape[") || rest.consume_front(".size(");
  int64_t dim = 0;
  if (!(is_size || rest.consume_front(".stride()[") || rest.consume_front(".stride(")) ||
      rest.consumeInteger(10, dim) || !(rest.consume_front("]") || rest.consume_front(")")) || dim < -tensor.rank() ||
      dim >= tensor.rank())
    fail("this is no size of {}", tensor);
  if (dim < 0) dim += tensor.rank();
  return is_size ? tensor.size(dim) : tensor.stride(dim);
}

Condition read_guard(llvm::StringRef rest, const InputPaths& inputs) {
  llvm::StringMap<Size> sources;
  std::string text;
  while (!rest.empty()) {
    if ((text.empty() || !is_in_name(text.back())) && rest.take_front(2) == "L[") {
      rest = rest.drop_front();
      const Value input = inputs.read(rest);
      const std::string name = fmt::format("source_{}", sources.size());
      sources[name] = read_property(rest, input);
      text += name;
    } else {
      text += rest.front();
      rest = rest.drop_front();
    }
  }
  const Scalar holds = parse_number(text, [&](std::string_view name) {
    if (sources.count(name) == 0) fail("'{}' is no size", name);
    return sources[name];
  });
  return Condition(python_call("bool", holds)->encoded());
}

/// The range of `2*n` may say more than that of `n`, which is let down to 0.
void add_derived_ranges(GraphBuilder& builder, const Json& ranges) {
  llvm::StringMap<Size> of_inputs;
  for (const Input& input : builder.graph().inputs) {
    input.value.for_each_tensor([&](const Tensor& tensor) {
      for (const Size& size : tensor.shape()) of_inputs[brief(size)] = size;
    });
  }
  for (const auto& [text, range] : ranges.members()) {
    if (llvm::all_of(text, is_in_name)) continue;
    const auto found = of_inputs.find(
        brief(parse_size(text, [](std::string_view name) { return Size::symbol(std::string(name), {}); })));
    if (found == of_inputs.end()) continue;
    constexpr std::string_view kMessage = "the program was exported only for inputs with {} {} {}";
    const auto [low, high] = recorded_range(range, {INT64_MIN, INT64_MAX});
    if (low > 2) require(builder, found->second >= low, kMessage, text, ">=", low);
    if (high < INT64_MAX - 1) require(builder, found->second <= high, kMessage, text, "<=", high);
  }
}

}  // namespace

std::vector<std::string> add_guards(GraphBuilder& builder, const Json& program) {
  if (const auto ranges = program.find("range_constraints")) add_derived_ranges(builder, *ranges);
  const std::vector<Json> guards = program.items_or_none("guards_code");
  if (guards.empty()) return {};
  const InputPaths inputs(builder.graph(), program["graph_module"]);
  std::vector<std::string> unchecked;
  for (const Json& guard : guards) {
    const std::string& code = guard.string();
    if (is_overlap_guard(code)) continue;
    try {
      // A guard that can never hold also ends up as unchecked. It held for the example, so primref has misread it.
      require(builder, read_guard(code, inputs), "the program was exported only for inputs with {}", code);
    } catch (const Error&) {
      unchecked.push_back(code);
    }
  }
  return unchecked;
}

std::vector<std::string> unchecked_guards(const Graph& graph) {
  if (graph.calling_convention.find("unchecked_guards") == std::string::npos) return {};
  const JsonDocument convention(graph.calling_convention);
  std::vector<std::string> guards;
  for (const Json& guard : convention.root().items_or_none("unchecked_guards")) guards.push_back(guard.string());
  return guards;
}

}  // namespace primref
