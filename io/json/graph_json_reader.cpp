#include <primref/decomp/decompose.h>
#include <primref/graph/regions.h>
#include <primref/io/safetensors.h>
#include <primref/io/value_json.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>

#include "ambient/autocast.h"
#include "formats.h"
#include "graph_keys.h"
#include "graph_sizes.h"
#include "part_counts.h"
#include "unknown_ops.h"

namespace primref {
namespace {

/// Whether a region has the inputs that follow from its operands, and leaves nothing to the host or to `mutations`.
bool is_in_region_form(const Graph& region, const Args& inputs) {
  if (!region.mutations.empty() || region.inputs.size() != inputs.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto* declared = region.inputs[i].value.get_if<Tensor>();
    const auto* wanted = inputs[i].get_if<Tensor>();
    if ((declared == nullptr) != (wanted == nullptr) || (declared != nullptr && !same_layout(*declared, *wanted)))
      return false;
    for (size_t j = 0; declared != nullptr && j < i; ++j) {
      const auto* earlier = inputs[j].get_if<Tensor>();
      if (earlier != nullptr &&
          earlier->shares_storage(*wanted) != region.inputs[j].value.tensor().shares_storage(*declared))
        return false;
    }
  }
  return true;
}

class GraphReader {
 public:
  GraphReader(const Json& json, const ReadOptions& options)
      : json_(json), options_(options), builder_(checked_registry(options)) {
    if (const auto convention = json.find("calling_convention")) device_ = convention->string_or("device", device_);
  }
  /// For a region.
  GraphReader(const Json& json, GraphReader& outer, AutocastState autocast)
      : json_(json),
        options_(outer.options_),
        builder_(outer.builder_.ops()),
        outer_(&outer),
        device_(outer.device_),
        autocast_(std::move(autocast)) {
    builder_.nest_in(outer.builder_);
  }

  Graph read() {
    const std::vector<Json> nodes = json_["nodes"].items();
    for (const Json& input : json_["inputs"].items()) read_input(input);
    for (const Json& node : nodes) {
      for (const Json& output : node.items_or_none("outputs")) builder_.names.reserve(name_in(output));
    }
    reserve_symbols(json_, builder_.names);
    for (const Json& node : nodes) read_node(node);
    std::vector<Output> outputs;
    for (const Json& output : json_["outputs"].items()) {
      const bool has_value = output.is_object() &&
                             llvm::any_of(output.members(), [](const auto& member) { return member.first == "value"; });
      outputs.push_back({name_in(output),
                         has_value ? argument(output["value"]) : lookup(output.is_string() ? output : output["name"])});
      if (output.is_object()) read_host_side(output, outputs.back());
    }
    std::vector<Mutation> mutations;
    for (const Json& entry : json_.items_or_none("mutations"))
      mutations.push_back({tensor_named(entry["input"]), tensor_named(entry["value"])});
    Graph graph = builder_.finish(std::move(outputs), std::move(mutations));
    if (const auto convention = json_.find("calling_convention")) graph.calling_convention = convention->text();
    graph.is_explicit = json_.boolean_or("explicit", false);
    graph.is_differentiable = json_.boolean_or("differentiable", true);
    if (outer_ == nullptr) verify(graph);
    return graph;
  }

 private:
  static const std::string& name_in(const Json& entry) {
    return entry.is_string() ? entry.string() : entry["name"].string();
  }

  static void read_host_side(const Json& json, Output& output) {
    if (const auto host = json.find("host")) {
      if (const auto dtype = host->find("dtype")) output.host_dtype = read_dtype(*dtype);
      for (const Json& size : host->items_or_none("sizes"))
        output.host_sizes.push_back(size.is_string() ? size.string() : "");
      output.is_number = host->boolean_or("number", false);
    }
    output.is_size = json.boolean_or("true_size", false);
    output.is_verdict = json.boolean_or("verdict", false);
    const auto* tensor = output.value.get_if<Tensor>();
    if (output.host_dtype && tensor == nullptr) json.refuse("only a tensor can be converted");
    if (!output.host_sizes.empty() && (tensor == nullptr || tensor->rank() != std::ssize(output.host_sizes)))
      json.refuse("a padded output is a tensor with an entry of \"sizes\" for each dim");
    if ((output.is_size || output.is_number) && (tensor == nullptr || tensor->rank() != 0))
      json.refuse("a true size or a number is given as a 0-dim tensor");
    if (output.is_verdict && (tensor == nullptr || tensor->dtype() != DType::boolean || tensor->rank() != 0))
      json.refuse("a verdict is one bool");
  }

  const Value& lookup(const Json& name) const {
    const auto found = values_.find(name.string());
    if (found != values_.end()) return found->second;
    std::vector<std::string_view> known;
    for (const auto& entry : values_) known.push_back(entry.first());
    llvm::sort(known);
    name.refuse("no input or earlier node is named '{}'{}", name.string(), suggestion(name.string(), known));
  }

  Tensor tensor_named(const Json& name) const {
    if (lookup(name).get_if<Tensor>() == nullptr) name.refuse("'{}' is not a tensor", name.string());
    return lookup(name).tensor();
  }

  void define(const Json& place, const std::string& name, const Value& value) {
    if (!values_.try_emplace(name, value).second) place.refuse("the name '{}' is given to two values", name);
    for_each_symbol_in(value, [&](const Size& symbol) { symbols_.try_emplace(describe(symbol), symbol); });
  }

  /// A symbol that is not bound yet gets its range from `symbols`, or else from `unlisted`. Without `unlisted`, an
  /// unbound symbol is an error.
  Size symbol(std::string_view name, std::optional<Interval> unlisted) const {
    for (const GraphReader* reader = this; reader != nullptr; reader = reader->outer_) {
      if (const auto found = reader->symbols_.find(name); found != reader->symbols_.end()) return found->second;
    }
    if (!unlisted) fail(ErrorKind::value, "no input or earlier node binds the symbol '{}'", name);
    return sizes_.new_symbol(name, *unlisted);
  }

  Size size(const Json& json, std::optional<Interval> unlisted = std::nullopt) const {
    return sizes_.size(json, [&](std::string_view name) { return symbol(name, unlisted); });
  }

  Scalar number(const Json& json, std::optional<Interval> unlisted = std::nullopt) const {
    return sizes_.number(json, [&](std::string_view name) { return symbol(name, unlisted); });
  }

  Shape sizes(const Json& json, Interval unlisted) const {
    Shape result;
    for (const Json& item : json.items()) result.push_back(size(item, unlisted));
    return result;
  }

  Value argument(const Json& json) {
    return read_value(json, [&](const Json& object) -> Value {
      if (const auto name = object.find("ref")) return lookup(*name);
      if (object.find("size")) return number(object);
      if (const auto graph = object.find("graph"))
        return Value::Subgraph(std::make_shared<Graph>(read_region(*graph, autocast_)));
      object.refuse(R"(expected an argument such as {{"ref": NAME}}, {{"size": "2*n"}} or {{"float": 2.0}})");
    });
  }

  Graph read_region(const Json& json, const AutocastState& autocast) {
    return with_host_conversions(GraphReader(json, *this, autocast).read());
  }

  Value declaration(const Json& json, std::shared_ptr<Storage> storage, Interval unlisted) {
    if (json.find("size")) return number(json, Interval());
    const bool is_fixed = llvm::any_of(json.members(), [](const auto& member) { return member.first == "value"; });
    if (is_fixed) return argument(json["value"]);
    const DType dtype = read_dtype(json["dtype"]);
    const Shape shape = sizes(json["shape"], unlisted);
    const auto strides = json.find("strides");
    const auto offset = json.find("offset");
    const Shape steps = strides ? sizes(*strides, unlisted) : Shape();
    const Size start = offset ? size(*offset, unlisted) : 0;
    return json.here(
        [&] { return Tensor(dtype, shape, strides ? steps : contiguous_strides(shape), start, std::move(storage)); });
  }

  /// A declaration that may name its storage.
  Value stored(const Json& json) {
    const std::string storage = json.string_or("storage");
    const Tensor* sibling = storage.empty() || storages_.count(storage) == 0 ? nullptr : &storages_[storage];
    Value value =
        declaration(json, sibling != nullptr ? sibling->storage() : std::make_shared<Storage>(), {0, INT64_MAX});
    value.for_each_tensor([&](const Tensor& tensor) {
      if (sibling != nullptr && sibling->dtype() != tensor.dtype())
        json.refuse("inputs that share a storage must share a dtype");
      if (!storage.empty()) storages_.try_emplace(storage, tensor);
    });
    return value;
  }

  static void attach_literal(Input& input, const Json& json) {
    const Tensor values = read_tensor_data(json);
    if (json.find("strides") || json.find("offset") || json.find("storage"))
      json["data"].refuse("a constant with its data in the graph must be contiguous, on a storage of its own");
    const auto load = [values] {
      Storage copy = Storage::on_host(values.bytes_needed());
      std::copy_n(values.data(), copy.bytes, copy.data.get());
      return copy;
    };
    input.weights = std::make_shared<Weights>(Weights{values.bytes_needed(), load});
  }

  void attach_blank(Input& input, const Json& json) {
    if (input.role == Role::input || input.value.get_if<Tensor>() == nullptr || !input.held().is_concrete())
      json["has_data"].refuse("only a weight of a fixed shape can be without data");
    auto& weights = blanks_[input.held().storage().get()];
    if (!weights)
      weights = std::make_shared<Weights>(blank_weights(0, input.target.empty() ? input.name : input.target));
    weights->bytes = std::max(weights->bytes, input.held().bytes_needed());
    input.weights = weights;
  }

  void read_input(const Json& json) {
    Input input{.name = json["name"].string(),
                .target = json.string_or("target"),
                .persistent = json.boolean_or("persistent", true)};
    const std::string role = json.string_or("role", "input");
    while (describe(input.role) != role) {
      if (input.role == Role::constant)
        json["role"].refuse("'{}' is not one of input, parameter, buffer and constant", role);
      input.role = static_cast<Role>(static_cast<int>(input.role) + 1);
    }
    input.value = stored(json);
    if (const auto need = json.find("layout_need"))
      input.layout_need = need->here([&] { return layout_need_named(need->string()); });
    if (const auto host = json.find("host")) {
      const Value held = stored(*host);
      const auto* tensor = input.value.get_if<Tensor>();
      if (tensor == nullptr || held.get_if<Tensor>() == nullptr || !same(held.tensor().shape(), tensor->shape()))
        host->refuse("the host's tensor must have the input's shape");
      input.host = held.tensor();
      if (input.host.dtype() != tensor->dtype() && !(is_integer(input.host.dtype()) && is_integer(tensor->dtype())))
        host->refuse("the host converts only between integers, not from {} to {}", input.host, *tensor);
    }
    const Json held = json.find("host").value_or(json);
    if (input.role == Role::constant && held.find("data")) attach_literal(input, held);
    if (!json.boolean_or("has_data", true)) attach_blank(input, json);
    define(json, input.name, input.value);
    builder_.add_input(std::move(input));
  }

  void inline_autocast(const Json& json) {
    const std::vector<Json> args = json["args"].items();
    if (args.size() <= kAutocastSettings)
      json["args"].refuse("an autocast region comes after {} settings", kAutocastSettings);
    Args values;
    for (size_t i = 0; i < args.size(); ++i) {
      if (i != kAutocastSettings) values.push_back(argument(args[i]));
    }
    const Graph region =
        read_region(args[kAutocastSettings]["graph"], json.here([&] { return autocast_.entered(values); }));
    values.erase(values.begin(), values.begin() + kAutocastSettings);
    const Results results = json.here([&] { return builder_.call_region(region, values); });
    const std::vector<Json> outputs = json.items_or_none("outputs");
    if (outputs.size() > results.size()) json.refuse("the region has {}", counted(results.size(), "output"));
    for (size_t i = 0; i < outputs.size(); ++i) define(outputs[i], name_in(outputs[i]), results[i]);
  }

  /// A region that was written by hand, or by a primref that didn't know its op, is traced again for its operands.
  void conform_regions(Node& node) {
    for_each_region(node, [&](size_t position, const Region* region, const Graph& graph) {
      const Args inputs = region_inputs(builder_, *node.op, *region, node.args);
      if (is_in_region_form(graph, inputs)) return;
      const auto again = [&](GraphBuilder& b, const Args& given) { return b.call_region(graph, given); };
      node.args[position] = build_region(builder_, inputs, again, &graph);
    });
  }

  /// Nothing if the call has to pass through, as it did when the file was written.
  std::optional<Results> append_known(const Json& json, const Op& op, Node node, Kwargs keywords) {
    try {
      if (!op.regions.empty())
        std::erase_if(keywords, [&](const auto& keyword) { return !op.signature.position_of(keyword.first); });
      node.op = builder_.node_for(op, {}).op;
      within(op.signature.base, [&] {
        node.args = op.signature.bind(std::move(node.args), std::move(keywords));
        // Fewer outputs than `chunks` mean the leading ones.
        if (!is_chunk(op)) fix_part_count(builder_, node);
        if (op.regions.empty()) return;
        op.signature.complete(node.args, false);
        conform_regions(node);
      });
      if (auto results = autocast_.spell_out(builder_, device_, *node.op, node.args, dtypes_of(node.results)))
        return results;
      return builder_.append(std::move(node));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported || !json.find("arg_names")) throw;
    }
    return std::nullopt;
  }

  static std::vector<std::optional<DType>> dtypes_of(const Results& declared) {
    std::vector<std::optional<DType>> dtypes;
    for (const Value& value : declared)
      dtypes.push_back(value.get_if<Tensor>() != nullptr ? std::optional(value.tensor().dtype()) : std::nullopt);
    return dtypes;
  }

  /// Of an earlier value, or of one of the results that `node` has so far.
  std::shared_ptr<Storage> storage_named(const Json& name, const Node& node) const {
    for (const auto& [own, result] : llvm::zip(node.names, node.results)) {
      if (own == name.string())
        return result.get_if<Tensor>() != nullptr ? result.tensor().storage() : std::make_shared<Storage>();
    }
    return tensor_named(name).storage();
  }

  void read_node(const Json& json) {
    if (json["op"].string() == kAutocastOp) return inline_autocast(json);
    Node node{.in_range = json.boolean_or("in_range", false),
              .on_host = json.boolean_or("on_host", false),
              .may_overflow = json.boolean_or("may_overflow", false),
              .unique_indices = json.boolean_or("unique_indices", false)};
    for (const Json& arg : json.items_or_none("args")) node.args.push_back(argument(arg));
    Kwargs keywords;
    if (const auto kwargs = json.find("kwargs")) {
      for (const auto& [name, arg] : kwargs->members()) keywords.emplace_back(name, argument(arg));
    }
    const std::vector<Json> outputs = json.items_or_none("outputs");
    const Op* op = builder_.ops().find(json["op"].string());
    if (op == nullptr) node.op = read_unknown_op(json, node.args.size(), keywords);
    for (const Json& output : outputs) {
      node.names.push_back(name_in(output));
      const bool is_declared =
          output.is_object() && ((output.find("dtype") && output.find("shape")) || output.find("size"));
      const auto base = output.is_object() ? output.find("alias_of") : std::nullopt;
      const auto storage = base ? storage_named(*base, node) : std::make_shared<Storage>();
      node.results.push_back(
          is_declared ? declaration(output, storage, op != nullptr ? Interval() : Interval{0, INT64_MAX}) : Value());
    }
    if (const auto origin = json.find("origin")) {
      node.origin = std::make_shared<Origin>(
          Origin{origin->string_or("op"), origin->string_or("module"), without_folders(origin->string_or("source"))});
    }
    if (const auto check = json.find("range_check"); check && op != nullptr && op->is_assert())
      node.range_check = read_range_check(*check);

    const Results declared = node.results;
    const Node label{.names = node.names, .origin = node.origin};
    const Results results = json.here([&] {
      return within(describe(label), [&] {
        if (op != nullptr) {
          if (auto known = append_known(json, *op, node, keywords)) return std::move(*known);
          node.op = read_unknown_op(json, node.args.size(), keywords);
        }
        for (auto& keyword : keywords) node.args.push_back(std::move(keyword.second));
        share_declared_storages(node);
        return autocast_.append_unknown(builder_, device_, std::move(node));
      });
    });
    for (size_t i = 0; i < outputs.size(); ++i) {
      define(outputs[i], name_in(outputs[i]), results[i]);
      if (outputs[i].is_object()) compare(outputs[i], declared[i], results[i], op == nullptr || !op->reshapes_handle);
    }
  }

  /// What a file says of a known op's output must be what the op gives.
  void compare(const Json& json, const Value& declared, const Value& result, bool checks_alias) {
    const auto* tensor = result.get_if<Tensor>();
    if (tensor != nullptr && json.find("dtype") && read_dtype(json["dtype"]) != tensor->dtype()) {
      json.refuse("'{}' is {}, not {}", name_in(json), *tensor, json["dtype"].string());
    }
    if (declared.is_none()) return;
    if (type_difference(declared, result)) json.refuse("'{}' is {}, not {}", name_in(json), result, declared);
    // A new symbol for a size that turns out to be known is another name for that size.
    const auto alias = [&](const Size& said, const Size& found) {
      if (said.is_symbol()) symbols_.try_emplace(describe(said), found);
    };
    if (tensor == nullptr)
      return declared.expression_if() != nullptr ? alias(*declared.expression_if(), result.get<Scalar>().encoded())
                                                 : void();
    const Tensor& said = declared.tensor();
    for (int64_t dim = 0; dim < said.rank(); ++dim) alias(said.size(dim), tensor->size(dim));
    if (json.find("strides") && said.is_concrete() && tensor->is_concrete() && !has_strides(*tensor, said.strides())) {
      json.refuse("'{}' has strides {}, not {}", name_in(json), tensor->strides(), said.strides());
    }
    if (checks_alias && json.find("alias_of") && !tensor_named(json["alias_of"]).shares_storage(*tensor))
      json.refuse("'{}' is no alias of {}", name_in(json), json["alias_of"].text());
  }

  std::shared_ptr<const Op> read_unknown_op(const Json& json, size_t positional, const Kwargs& keywords) const {
    const std::string& name = json["op"].string();
    const auto is_bare = [](const Json& output) { return output.is_string() || output.members().size() < 2; };
    if (llvm::any_of(json.items_or_none("outputs"), is_bare)) {
      json["op"].refuse("primref does not know '{}', so its outputs need a dtype and a shape{}", name,
                        builder_.ops().suggest(name));
    }
    const std::vector<Json> names = json.items_or_none("arg_names");
    std::vector<Parameter> parameters;
    for (size_t i = 0; i < positional; ++i) parameters.push_back({.name = i < names.size() ? names[i].string() : ""});
    for (const auto& keyword : keywords) parameters.push_back({.name = keyword.first, .is_keyword_only = true});
    const std::string given = given_schema(options_, name);
    return unknown_op(name, std::move(parameters), json.boolean_or("returns_list", false),
                      given.empty() ? json.string_or("schema") : given);
  }

  std::shared_ptr<const RangeCheck> read_range_check(const Json& json) const {
    const Tensor index = tensor_named(json["index"]["ref"]);
    if (!is_integer(index.dtype())) json["index"].refuse("{} is no index", index);
    return std::make_shared<RangeCheck>(RangeCheck{
        json["op"].string(), json.string_or("argument", "index"), index, size(json["low"]), size(json["high"]),
        json.string_or("subject"), json.string_or("error") == "RuntimeError" ? ErrorKind::runtime : ErrorKind::index});
  }

  Json json_;
  SizeReader sizes_{json_};
  const ReadOptions& options_;
  GraphBuilder builder_;
  const GraphReader* outer_ = nullptr;
  std::string device_ = "cpu";
  AutocastState autocast_;
  llvm::StringMap<Value> values_;
  llvm::StringMap<Size> symbols_;
  llvm::StringMap<Tensor> storages_;
  llvm::DenseMap<const Storage*, std::shared_ptr<Weights>> blanks_;
};

void attach_weights(Graph& graph, const Json& name, const Path& folder) {
  const Path file = name.string();
  if (file != file.filename() || file == "..")
    name.refuse("the weights must be a file beside the graph, not '{}'", name.string());
  llvm::StringMap<StoredTensor> stored;
  for (StoredTensor& tensor : open_safetensors(folder / file)) stored[tensor.name] = tensor;
  llvm::DenseMap<const Storage*, std::shared_ptr<const Weights>> by_storage;
  for (Input& input : graph.inputs) {
    if (input.role == Role::input || input.value.get_if<Tensor>() == nullptr || input.weights) continue;
    auto& weights = by_storage[input.held().storage().get()];
    if (!weights) {
      const auto found = stored.find(input.name);
      if (found == stored.end()) name.refuse("{} lacks the {} '{}'", name.string(), input.role, input.name);
      const Tensor& layout = found->second.layout;
      if (layout.dtype() != input.held().dtype() && layout.dtype() != DType::uint8) {
        name.refuse("{} holds '{}' as {}, but the graph has {}", name.string(), input.name, layout, input.held());
      }
      weights = std::make_shared<Weights>(Weights{layout.bytes_needed(), found->second.load});
    }
    input.weights = weights;
    require_within_weights(input);
  }
}

}  // namespace

Graph graph_from_json(std::string_view text, const Path& folder, const ReadOptions& options) {
  const JsonDocument document(text);
  document.root().require_format(kGraphFormat, kGraphVersion);
  UnknownKeyWarner warner(options.warn);
  check_graph_keys(document.root(), warner);
  Graph graph = GraphReader(document.root(), options).read();
  if (const auto weights = document.root().find("weights")) attach_weights(graph, *weights, folder);
  return graph;
}

}  // namespace primref
