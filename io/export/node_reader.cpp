#include "node_reader.h"

#include <llvm/Support/SaveAndRestore.h>
#include <primref/decomp/gradients.h>
#include <primref/decomp/layouts.h>
#include <primref/graph/schemas.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/overlap.h>

#include "ambient/default_dtype.h"
#include "export_forms.h"
#include "export_json.h"
#include "export_operators.h"
#include "export_schema.h"
#include "part_counts.h"
#include "unknown_ops.h"
#include "wrapped_calls.h"

namespace primref {
namespace {

/// Only Dynamo, which makes strict exports, says which functions a node came from.
bool is_from_strict_export(const Json& node) {
  const auto metadata = node.find("metadata");
  return metadata && metadata->find("source_fn_stack");
}

}  // namespace

NodeReader::NodeReader(const Json& graph, GraphBuilder& builder, const Json& program, llvm::StringMap<Size>& symbols,
                       Reading& reading)
    : RecordedValues(graph, program, symbols),
      builder_(builder),
      reading_(reading),
      ambient_(reading.ambient),
      transforms_(std::make_shared<TransformStack>(builder)) {}

NodeReader::NodeReader(const Json& graph, GraphBuilder& builder, llvm::StringMap<Size>& symbols,
                       const NodeReader& outer)
    : NodeReader(graph, builder, outer.program_, symbols, outer.reading_) {
  ambient_ = outer.ambient_;
  is_in_autocast_region_ = outer.is_in_autocast_region_;
  if (&builder == &outer.builder_) transforms_ = outer.transforms_;
}

void NodeReader::read_nodes(bool keeps_names) {
  const std::vector<Json> nodes = graph_["nodes"].items();
  if (keeps_names) {
    for (const auto& entry : graph_["tensor_values"].members()) builder_.names.reserve(entry.first);
  }
  // A size that the export has fixed has no name there, and must not take another's.
  if (const auto ranges = program_.find("range_constraints")) {
    for (const auto& entry : ranges->members()) builder_.names.reserve(entry.first);
  }
  for (const Json& node : nodes) read_node(node, keeps_names);
}

Args NodeReader::arguments(Inputs inputs) {
  Args args;
  for (const Json& input : inputs) args.push_back(argument(input["arg"]));
  return args;
}

void NodeReader::read_node(const Json& json, bool keeps_names) {
  std::vector<std::string> names;
  for (const Json& output : json["outputs"].items()) llvm::append_range(names, names_in(output));
  Node node{.origin = read_origin(json)};
  for (const std::string& name : names)
    node.names.push_back(keeps_names || name.empty() ? name : builder_.names.take(name));
  const auto need = node.origin ? guarded_need(*node.origin) : std::nullopt;
  if (need && skip_guard(json, names, *need)) return;
  if (node.origin && detaches_an_output(*node.origin) && names.size() == 1 && !json["inputs"].items().empty()) {
    reading_.has_detached_outputs = true;
    return define(names.front(), arguments(json["inputs"].items()).front());
  }
  const Node label{.names = node.names, .origin = node.origin};
  try {
    const Results results = evaluate(json, std::move(node), keeps_names);
    if (results.size() < names.size() && !names.back().empty())
      fail(ErrorKind::value, "there are more outputs than the op has");
    for (size_t i = 0; i < std::min(names.size(), results.size()); ++i) define(names[i], results[i]);
  } catch (const Disputed&) {
    throw;  // It names the node that is at fault.
  } catch (const Error& error) {
    throw error.within(describe(label));
  }
}

/// A layout guard does what the executor does anyway, so it is left out, and comes back on writing. But PyTorch's
/// passes hand a guard's mark on to nodes that carry computed values. For those it returns false.
bool NodeReader::skip_guard(const Json& json, llvm::ArrayRef<std::string> names, LayoutNeed need) {
  if (names.empty() || names.front().empty()) return true;
  const Args args = arguments(json["inputs"].items());
  const Tensor* guarded = args.empty() ? nullptr : args.front().get_if<Tensor>();
  if (guarded == nullptr) return false;
  const bool gives_tensor = json["outputs"].items().front().find("as_tensor").has_value();
  bool reads_only_input = llvm::any_of(builder_.graph().inputs, [&](const Input& input) {
    return input.value.get_if<Tensor>() != nullptr && same_window(input.value.tensor(), *guarded);
  });
  for (const Value& arg : args)
    arg.for_each_tensor([&](const Tensor& operand) { reads_only_input &= same_window(operand, *guarded); });
  if (gives_tensor && !reads_only_input) return false;
  LayoutNeed& known = guarded_needs[guarded->id()];
  known = std::max(known, need);
  define(names.front(), gives_tensor ? *guarded : Value(0));
  return true;
}

Results NodeReader::evaluate(const Json& json, Node node, bool keeps_names) {
  llvm::StringRef target = json["target"].string();
  target.consume_front("torch.ops.");
  const Op* op = builder_.ops().find(target);
  if (op == nullptr) {
    if (auto results = spell_out(json, target, node, keeps_names)) return std::move(*results);
  }
  if (op == nullptr || op->regions.empty()) return call_by_keywords(json, target, op, std::move(node), "");
  try {
    return call_known(json, *op, control_flow_arguments(*op, json["inputs"].items()), node);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    return call_by_keywords(json, target, nullptr, std::move(node), error.what());
  }
}

std::optional<Results> NodeReader::spell_out(const Json& json, llvm::StringRef target, Node& node, bool keeps_names) {
  const std::vector<Json> inputs = json["inputs"].items();
  const llvm::SaveAndRestore<std::shared_ptr<const Origin>> origin(builder_.origin, node.origin);
  if (auto results = call_wrapper(target, inputs, node, keeps_names)) return results;
  // Its result is a dtype, which the export writes into the nodes that use it.
  if (llvm::StringRef(pytorch_schema(target)).split(" # ").first.endswith("-> ScalarType")) return Results{Value()};
  if (target == "higher_order.with_effects" && inputs.size() >= 2) return without_token(json, std::move(node));
  const bool is_flex_attention = target == "higher_order.flex_attention";
  if (!is_flex_attention && !TransformStack::is_marker(target)) return std::nullopt;
  const size_t first = builder_.graph().nodes.size();
  Results results = is_flex_attention ? read_flex_attention(json) : transforms_->call_marker(target, arguments(inputs));
  take_names(results, node, first);
  return results;
}

Results NodeReader::call_bound(const Json& json, const Op& op, const Kwargs& keywords, const Node& node) {
  Args args = within(op.signature.base, [&] { return op.signature.bind({}, keywords); });
  if (op.signature.returns == "SymInt") return Call(builder_, op, args).results;
  // A condition on sizes is an integer here, and would give a tensor of integers.
  const auto is_condition = [](const Json& input) { return input["arg"].find("as_sym_bool").has_value(); };
  if (const auto dtype = op.signature.dtype_position();
      &op == &aten().full && args[*dtype].is_none() && llvm::any_of(json["inputs"].items(), is_condition))
    args[*dtype] = DType::boolean;
  return call_known(json, op, std::move(args), node);
}

Results NodeReader::call_by_keywords(const Json& json, llvm::StringRef target, const Op* op, Node node,
                                     std::string obstacle) {
  const std::vector<Json> inputs = json["inputs"].items();
  Kwargs keywords;
  std::vector<Parameter> parameters;
  for (const Json& input : inputs) {
    const bool is_keyword = input.find("kind") && input["kind"].integer() == 2;
    parameters.push_back({.name = input["name"].string(), .is_keyword_only = is_keyword});
    Value& value = keywords.emplace_back(parameters.back().name, argument(input["arg"])).second;
    if (input["arg"].find("as_sym_bool")) value = Scalar::boolean(unpack<Size>(value) != 0);
  }
  if (const auto folded = fold_size_operator(target, keywords)) return {*folded};
  conditions_as_integers(inputs, keywords);

  if (op == &aten().out_dtype && keywords.size() >= 2) {
    Value::List operands;
    for (const auto& keyword : llvm::drop_begin(keywords, 2)) operands.push_back(keyword.second);
    if (wrapped_op(builder_.ops(), keywords[0].second) != nullptr)
      return append_known(json, *op, {keywords[0].second, keywords[1].second, operands}, node);
    op = nullptr;
  }
  const bool works_on_copies =
      target == "higher_order.auto_functionalized" || target == "higher_order.auto_functionalized_v2";
  if (works_on_copies && !keywords.empty()) {
    if (const Op* writer = wrapped_op(builder_.ops(), keywords[0].second))
      return call_on_copies(transforms_->top(), *writer, keywords);
  }
  if (op != nullptr) {
    try {
      return call_bound(json, *op, keywords, node);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) throw;
      obstacle = error.what();
    }
  }
  for (auto& keyword : keywords) node.args.push_back(std::move(keyword.second));
  const std::string schema =
      works_on_copies ? schema_without_effects(target, parameters) : given_schema(reading_.options, target);
  return append_unknown(json, target, std::move(parameters), std::move(node), schema, std::move(obstacle));
}

/// A token only keeps effects in order, as the order of nodes does here. So the op is called without one.
Results NodeReader::without_token(const Json& json, Node node) {
  const JsonDocument plain(call_without_token(json, builder_.ops(), reading_.options));
  node.names.erase(node.names.begin());
  node.names.resize(plain.root()["outputs"].items().empty() ? 0 : node.names.size());
  Results results = evaluate(plain.root(), std::move(node), true);
  results.insert(results.begin(), Value());
  return results;
}

Results NodeReader::call_known(const Json& json, const Op& op, Args args, const Node& node) {
  // A strict export records the dtypes that the ops in an autocast region would have without it.
  if (is_in_autocast_region_ && is_from_strict_export(json)) reading_.trusts_dtypes = false;
  static const Op& assert_metadata = builtin_ops().at("_assert_tensor_metadata");
  if (!reading_.trusts_dtypes && &op == &assert_metadata) {
    op.signature.complete(args, false);
    args[*op.signature.dtype_position()] = Value();
  }
  const bool is_plain = ambient_.is_plain() && transforms_->empty();
  Args restated = is_plain ? Args() : args;
  std::optional<Results> results;
  const size_t first = builder_.graph().nodes.size();
  try {
    if (!is_plain) {
      auto origin = std::make_shared<Origin>(node.origin ? *node.origin : Origin());
      if (origin->op.empty()) origin->op = op.name();
      const llvm::SaveAndRestore<std::shared_ptr<const Origin>> replacing(builder_.origin, origin);
      const auto recorded = reading_.trusts_dtypes ? recorded_dtypes(json) : std::vector<std::optional<DType>>();
      results = within(op.signature.base, [&] {
        std::optional<Results> made = ambient_.spell_out(transforms_->top(), device_of(json), op, restated, recorded);
        op.signature.complete(restated, op.takes_numbers);
        return made || !transforms_->reaches(op, restated) ? made : transforms_->top().call(op, restated);
      });
      if (results) take_names(*results, node, first);
    }
    if (!results) results = append_known(json, op, is_plain ? args : restated, node);
  } catch (const Error&) {
    look_for_other_ambient(json, op, args);
    throw;
  }
  if (!op.is_assert()) compare_with_record(json, op, args, *results);
  return std::move(*results);
}

Results NodeReader::append_known(const Json& json, const Op& op, const Args& args, Node node) {
  node.op = builder_.node_for(op, {}).op;
  node.args = args;
  if (op.is_assert()) node.names.clear();
  fix_part_count(builder_, node);
  // The file's own metadata only names new symbols.
  for (const auto& [name, meta] : op.is_assert() ? RecordedResults() : recorded_results(json)) {
    for (const std::string& symbol : unbound_symbols(name, meta))
      node.results.push_back(symbol.empty() ? Value() : Size::symbol(symbol, {}));
  }
  return builder_.append(std::move(node));
}

void NodeReader::take_names(const Results& results, const Node& call, size_t first) {
  for (const auto& [result, name] : llvm::zip(results, call.names)) {
    const auto* tensor = result.get_if<Tensor>();
    const Node* producer = tensor != nullptr ? builder_.producer(*tensor) : nullptr;
    if (producer != nullptr && producer >= builder_.graph().nodes.data() + first && !name.empty())
      builder_.rename(*tensor, name);
  }
}

void NodeReader::compare_with_record(const Json& json, const Op& op, const Args& args, const Results& results) {
  const RecordedResults recorded = recorded_results(json);
  for (size_t i = 0; i < std::min(recorded.size(), results.size()); ++i) {
    const auto& [name, meta] = recorded[i];
    const auto* tensor = results[i].get_if<Tensor>();
    const auto difference = [&, &name = name, &meta = meta] {
      return fmt::format("{} gives {} for '{}', and the export has recorded {}", op.name(), *tensor, name,
                         describe_record(*meta));
    };
    // PyTorch's forecasts of by-products, such as the statistics of a norm, differ from what its kernels give.
    const bool is_by_product = i > 0 && !op.signature.returns_list();
    if (tensor != nullptr && meta && reading_.trusts_dtypes && (*meta)["dtype"].integer() != code_of(tensor->dtype())) {
      if (!is_by_product && !hides_autocast_from_export(op) && !hides_default_dtype_from_export(op)) {
        look_for_other_ambient(json, op, args);
        // If an earlier record has changed the state, the records contradict each other, and neither may be trusted.
        if (!reading_.is_piece || reading_.tried.size() > 1) fail(ErrorKind::value, "{}", difference());
      }
      reading_.trusts_dtypes = false;
    }
    if (tensor != nullptr && meta && !has_recorded_shape(*meta, *tensor)) {
      if (!is_by_product || !reading_.is_piece) disputed_[name] = difference();
      continue;
    }
    const std::vector<std::string> symbols = unbound_symbols(name, meta);
    for (size_t dim = 0; dim < symbols.size(); ++dim) {
      if (!symbols[dim].empty())
        symbols_.try_emplace(symbols[dim], tensor != nullptr ? tensor->size(static_cast<int64_t>(dim))
                                                             : results[i].get<Scalar>().encoded());
    }
  }
}

void NodeReader::look_for_other_ambient(const Json& json, const Op& op, const Args& args) {
  if (!reading_.trusts_dtypes || !op.regions.empty() || op.is_assert()) return;
  const std::string device = device_of(json);
  const auto recorded = recorded_dtypes(json);
  const auto explains_record = [&](const Ambient& state) {
    return Planner(builder_).gives(recorded, [&](Builder& b) {
      Args restated = args;
      const std::optional<Results> made = state.spell_out(b, device, op, restated, recorded);
      return made ? *made : b.call(op, restated);
    });
  };
  // A call may have failed for another reason than its dtypes, as in a transform that has no rule for it.
  if (explains_record(ambient_)) return;
  for (const Ambient& other : reading_.ambient.alternatives(device)) {
    const Ambient here{other.default_dtype, is_in_autocast_region_ ? ambient_.autocast : other.autocast};
    if (!llvm::is_contained(reading_.tried, other) && explains_record(here)) throw OtherAmbient{other};
  }
}

Results NodeReader::append_unknown(const Json& json, std::string_view name, std::vector<Parameter> parameters,
                                   Node node, std::string_view schema, std::string obstacle) {
  const std::vector<Json> outputs = json["outputs"].items();
  const bool returns_list = outputs.size() == 1 && choice_in(outputs.front()).second.is_list();
  const bool wraps_one =
      json.find("is_hop_single_tensor_return") && outputs.size() == 1 && !json["is_hop_single_tensor_return"].boolean();
  Op op = *unknown_op(name, std::move(parameters), returns_list || wraps_one, schema);
  op.doc = std::move(obstacle);
  node.op = std::make_shared<const Op>(std::move(op));
  for (const Json& output : outputs) {
    for (auto& [ignored, value] : declared(output)) node.results.push_back(std::move(value));
  }
  const auto is_list = [](const Json& output) { return choice_in(output).second.is_list(); };
  if (outputs.size() > 1 && llvm::count_if(outputs, is_list) != (list_among_results(*node.op) ? 1 : 0))
    fail(ErrorKind::unsupported,
         "{} gives a list among its results; primref takes one such list, if it has the op's schema", name);
  share_declared_storages(node);
  if (!reading_.trusts_dtypes && !has_recorded_operands(json))
    fail(ErrorKind::unsupported, "the export has wrong dtypes around {}, and primref cannot work them out", name);
  if (transforms_->reaches(*node.op, node.args))
    fail(ErrorKind::unsupported, "{}",
         node.op->doc.empty() ? fmt::format("primref has no definition of {}", name) : node.op->doc);
  return ambient_.autocast.append_unknown(builder_, device_of(json), std::move(node));
}

}  // namespace primref
