// The nodes of an export that hold graphs: wrappers, which are inlined, control flow, and `flex_attention`.
#include <llvm/Support/SaveAndRestore.h>
#include <primref/graph/handles.h>
#include <primref/graph/regions.h>
#include <primref/prims/copies.h>

#include "export_json.h"
#include "node_reader.h"
#include "transforms/flex_attention.h"

namespace primref {

std::optional<Results> NodeReader::call_wrapper(std::string_view target, Inputs inputs, const Node& call,
                                                bool keeps_names) {
  const size_t first = builder_.graph().nodes.size();
  const auto named = [&](Results results) {
    if (keeps_names) take_names(results, call, first);
    return results;
  };
  const auto autocast_entered = [&] {
    return ambient_.autocast.entered(arguments(inputs.take_front(kAutocastSettings)));
  };
  if (target == "higher_order.wrap_with_set_grad_enabled" && inputs.size() >= 2) {
    const Args operands = arguments(inputs.drop_front(2));
    return named(unpack<bool>(argument(inputs[0]["arg"])) ? inline_graph(inputs[1]["arg"], operands, ambient_.autocast)
                                                          : without_gradients(inputs[1]["arg"], operands));
  }
  // Its second argument names the region, for compilers that compile it once.
  if (target == "higher_order.invoke_subgraph" && inputs.size() >= 2)
    return named(inline_graph(inputs[0]["arg"], arguments(inputs.drop_front(2)), ambient_.autocast));
  if (target == kAutocastOp && inputs.size() > kAutocastSettings) {
    const llvm::SaveAndRestore<bool> inside(is_in_autocast_region_, true);
    return named(inline_graph(inputs[kAutocastSettings]["arg"], arguments(inputs.drop_front(kAutocastSettings + 1)),
                              autocast_entered()));
  }
  // Around control flow, the export leaves the two ends of an autocast region in the graph.
  if (target == "torch.amp.autocast_mode._enter_autocast" && inputs.size() == kAutocastSettings) {
    outer_autocasts_.push_back(std::exchange(ambient_.autocast, autocast_entered()));
    is_in_autocast_region_ = true;
    return Results();
  }
  if (target == "torch.amp.autocast_mode._exit_autocast" && !outer_autocasts_.empty()) {
    ambient_.autocast = outer_autocasts_.pop_back_val();
    is_in_autocast_region_ = !outer_autocasts_.empty();
    return Results();
  }
  return std::nullopt;
}

Results NodeReader::inline_graph(const Json& embedded, const Args& operands, const AutocastState& autocast) {
  const Json graph = embedded["as_graph"]["graph"];
  NodeReader inner(graph, builder_, symbols_, *this);
  inner.ambient_.autocast = autocast;
  const std::vector<Json> parameters = graph["inputs"].items();
  if (parameters.size() != operands.size())
    graph.refuse("the embedded graph has {}, but gets {}", counted(parameters.size(), "input"), operands.size());
  for (size_t i = 0; i < parameters.size(); ++i) inner.define(name_of(parameters[i]), operands[i]);
  const llvm::SaveAndRestore<std::shared_ptr<const Origin>> origin(builder_.origin, nullptr);
  inner.read_nodes(false);
  Results results;
  for (const Json& output : graph["outputs"].items()) results.push_back(inner.argument(output));
  return results;
}

/// A region under `no_grad` is the same region on detached operands.
Results NodeReader::without_gradients(const Json& embedded, const Args& operands) {
  llvm::DenseMap<const void*, Tensor> originals;
  const auto detached = [&](const Tensor& operand) {
    if (is_exact(operand.dtype())) return operand;
    Tensor view = without_gradient(transforms_->top(), operand);
    originals[view.id()] = operand;
    return view;
  };
  Results results =
      inline_graph(embedded, Value(operands).map(detached, std::identity()).get<Value::List>(), ambient_.autocast);
  // After `x.add_(1)`, or an `x.float()` that has nothing to do, the export calls `x` by the name of that result. It is
  // still the operand, and has its gradient.
  const auto with_gradient_restored = [&](const Tensor& result) {
    Tensor handle = result;
    for (const Node* node = builder_.producer(handle); node != nullptr && same_handle(*node) != nullptr;
         node = builder_.producer(handle))
      handle = *same_handle(*node);
    const Tensor original = originals.lookup(handle.id());
    return original && same_layout(original, result) ? original : result;
  };
  for (Value& result : results) result = result.map(with_gradient_restored, std::identity());
  return results;
}

Results NodeReader::read_flex_attention(const Json& json) {
  // The other arguments are options for kernels.
  enum : uint8_t { kQuery, kKey, kValue, kScoreMod, kBlockMask, kScale, kScoreOperands = 7, kMaskOperands, kCount };
  const std::vector<Json> inputs = json["inputs"].items();
  if (inputs.size() != kCount) json.refuse("flex_attention has {}", counted(inputs.size(), "argument"));
  const auto value = [&](size_t position) { return argument(inputs[position]["arg"]); };
  const auto operand = [&](size_t position) {
    return ambient_.autocast.in_low_precision(transforms_->top(), device_of(json), value(position).tensor());
  };
  // Besides its function, a block mask only lists the blocks that a kernel may skip.
  const std::vector<Json> block_mask = choice_in(inputs[kBlockMask]["arg"]).second.items();
  if (block_mask.empty()) json.refuse("flex_attention has no block mask");
  const auto apply = [&](const Json& function, const Args& elements) {
    // The export has traced the function with other dtypes than eager PyTorch would pass.
    const llvm::SaveAndRestore<bool> trust(reading_.trusts_dtypes, false);
    const Results results = inline_graph(function, elements, {});
    if (results.size() != 1) function.refuse("a function of flex_attention must have one output");
    return results.front().tensor();
  };
  const auto modified_score = [&](const Args& elements) { return apply(inputs[kScoreMod]["arg"], elements); };
  const auto is_visible = [&](const Args& elements) { return apply(block_mask.back(), elements); };
  return flex_attention(
      *transforms_, {operand(kQuery), operand(kKey), operand(kValue), value(kScale), modified_score,
                     value(kScoreOperands).get<Value::List>(), is_visible, value(kMaskOperands).get<Value::List>()});
}

/// The arguments of control flow are positional. A keyword only repeats what the regions show, such as which operands
/// they write.
Args NodeReader::control_flow_arguments(const Op& op, Inputs inputs) {
  const std::vector<Parameter>& parameters = op.signature.parameters;
  if (inputs.size() < parameters.size())
    fail(ErrorKind::value, "{} takes {}", op.name(), counted(parameters.size(), "argument"));
  Args args(parameters.size());
  for (size_t i = 0; i < args.size(); ++i) {
    if (parameters[i].type != Parameter::Type::graph) args[i] = argument(inputs[i]["arg"]);
  }
  for (const Region& region : op.regions) {
    const size_t position = *op.signature.position_of(region.parameter);
    args[position] = within(region.parameter, [&] {
      return read_region(inputs[position]["arg"]["as_graph"]["graph"], region_inputs(builder_, op, region, args));
    });
  }
  return args;
}

/// The region of a known op, whose inputs follow from its operands.
Value NodeReader::read_region(const Json& graph, const Args& inputs) {
  const std::vector<Json> parameters = graph["inputs"].items();
  if (parameters.size() != inputs.size())
    graph.refuse("the embedded graph has {}, but gets {}", counted(parameters.size(), "input"), inputs.size());
  Graph named;
  for (const Json& parameter : parameters)
    named.inputs.push_back({name_of(parameter).empty() ? "fixed" : name_of(parameter)});
  const auto body = [&](GraphBuilder& builder, const Args& /*inputs*/) {
    llvm::StringMap<Size> symbols = symbols_;
    NodeReader scope(graph, builder, symbols, *this);
    for (size_t i = 0; i < inputs.size(); ++i) scope.define(named.inputs[i].name, inputs[i]);
    scope.read_nodes(true);
    Results results;
    for (const Json& output : graph["outputs"].items()) results.push_back(scope.argument(output));
    return results;
  };
  return build_region(builder_, inputs, body, &named);
}

/// The region of an unknown op, whose inputs are as the file declares them.
Value NodeReader::read_subgraph(const Json& graph) {
  GraphBuilder builder(builder_.ops());
  builder.nest_in(builder_);
  llvm::StringMap<Size> symbols = symbols_;
  NodeReader scope(graph, builder, symbols, *this);
  for (const Json& input : graph["inputs"].items()) {
    builder.add_input({.name = name_of(input).empty() ? builder.names.take("fixed") : name_of(input),
                       .value = scope.declare_input(input)});
  }
  scope.read_nodes(true);
  std::vector<Output> outputs;
  for (const Json& output : graph["outputs"].items()) {
    outputs.push_back(
        {name_of(output).empty() ? builder.names.take("output") : name_of(output), scope.argument(output)});
  }
  return Value::Subgraph(std::make_shared<Graph>(builder.finish(std::move(outputs))));
}

}  // namespace primref
