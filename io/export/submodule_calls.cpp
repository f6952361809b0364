#include "submodule_calls.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>
#include <primref/internal/named_ops.h>
#include <primref/io/graph_io.h>
#include <primref/refs/refs.h>

#include "export_json.h"
#include "repeater.h"

namespace primref {
namespace {

constexpr std::string_view kAsReadKey = "as_read";

/// A node's `nn_module_stack`: "key,path,type" for each module around it, from the outermost.
std::vector<std::string> module_stack(const Origin* origin) {
  if (origin == nullptr || !origin->export_metadata) return {};
  const std::string text = module_stack_in(JsonDocument(*origin->export_metadata).root());
  std::vector<std::string> stack;
  for (const llvm::StringRef frame : llvm::split(text, ';')) {
    if (!frame.empty()) stack.push_back(frame.str());
  }
  return stack;
}

/// The frame's path. The key of a module's later calls ends in "@1", "@2" and so on, and so does this.
std::string call_name(llvm::StringRef frame) {
  const auto [key, rest] = frame.split(',');
  return (rest.split(',').first + key.substr(key.rfind('@'))).str();
}

std::shared_ptr<const Origin> origin_in(llvm::ArrayRef<std::string> stack) {
  const std::string metadata = JsonObject().string("nn_module_stack", joined(stack, ";")).text();
  return read_origin(JsonDocument(json_tagged("metadata", metadata)).root());
}

/// Whatever a pass changes in a graph changes this.
std::string fingerprint(const Graph& graph) {
  std::string text = to_text(graph);
  for (const Node& node : graph.nodes) text += joined(module_stack(node.origin.get()));
  return fmt::format("{:016x}", llvm::xxHash64(llvm::StringRef(text)));
}

bool has_submodule_calls(const Graph& graph) {
  return graph.calling_convention.find(kSubmoduleCallsKey) != std::string::npos &&
         JsonDocument(graph.calling_convention).root().find(kSubmoduleCallsKey);
}

[[noreturn]] void refuse(std::string_view call, std::string_view why) {
  fail(ErrorKind::unsupported, "primref cannot keep the signature of the submodule '{}': {}", call, why);
}

class CallFinder {
 public:
  explicit CallFinder(const Graph& graph) {
    for (const Input& input : graph.inputs) values_[input.name] = input.value;
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      const Node& node = graph.nodes[position];
      for (const auto& [name, result] : llvm::zip(node.names, node.results)) values_[name] = result;
      // The export moves an assert up to where its sizes are first known.
      if (!node.op->is_assert()) note_frames(node, position);
    }
  }

  SubmoduleCall find(std::string_view name, const Json& signature) const {
    SubmoduleCall call = frames_.lookup(name);
    call.name = name;
    call.inputs = tensors_in(signature["inputs"], name);
    call.outputs = tensors_in(signature["outputs"], name);
    return call;
  }

 private:
  void note_frames(const Node& node, size_t position) {
    const std::vector<std::string> stack = module_stack(node.origin.get());
    for (size_t depth = 1; depth < stack.size(); ++depth) {
      const auto [entry, is_new] = frames_.try_emplace(call_name(stack[depth]));
      SubmoduleCall& call = entry->second;
      call.end = position + 1;
      if (!is_new) continue;
      call.first = position;
      call.outside = origin_in(llvm::ArrayRef<std::string>(stack).take_front(depth));
      call.inside = origin_in(llvm::ArrayRef<std::string>(stack).take_front(depth + 1));
    }
  }

  Tensors tensors_in(const Json& arguments, std::string_view call) const {
    Tensors tensors;
    for (const Json& argument : arguments.items()) {
      const std::string name = name_of(argument);
      if (name.empty()) continue;
      const Value value = values_.lookup(name);
      if (value.get_if<Tensor>() == nullptr) refuse(call, fmt::format("'{}' is no tensor of the graph", name));
      tensors.push_back(value.tensor());
    }
    return tensors;
  }

  llvm::StringMap<Value> values_;
  llvm::StringMap<SubmoduleCall> frames_;
};

Graph with_edges(const Graph& graph) {
  const JsonDocument convention(graph.calling_convention);
  const CallFinder finder(graph);
  std::vector<SubmoduleCall> calls;
  for (const auto& [name, signature] : convention.root()[kSubmoduleCallsKey].members())
    calls.push_back(finder.find(name, signature));
  const auto depth = [](const SubmoduleCall& call) { return module_stack(call.inside.get()).size(); };
  llvm::stable_sort(calls, [&](const SubmoduleCall& a, const SubmoduleCall& b) { return depth(a) < depth(b); });
  return with_submodule_edges(graph, calls);
}

class Separator {
 public:
  explicit Separator(const Graph& source)
      : source_(source), repeater_(source, [](const Input& input) { return input.role != Role::input; }) {
    frames_.push_back({.origin = origin_in({"L__self__,,Module"})});
    for (const Input& input : source.inputs) {
      input.value.for_each_tensor(
          [&](const Tensor& tensor) { input.role == Role::input ? show(tensor) : void(weights_.insert(tensor.id())); });
    }
    for (const Node& node : source.nodes) {
      if (node.op->name() == kSubmoduleEnter) entered_.insert(node.args.front().get<std::string>());
      const std::vector<std::string> stack = module_stack(node.origin.get());
      if (!stack.empty() && call_name(stack.front()).empty()) frames_.front().origin = origin_in(stack.front());
    }
  }

  SeparatedCalls run() {
    for (const Node& node : source_.nodes) {
      const std::string& op = node.op->name();
      op == kSubmoduleEnter ? enter(node) : op == kSubmoduleLeave ? leave(node) : add(node);
    }
    result_.graph = source_;
    // The new values of buffers may come from anywhere, since `unflatten` writes each back where it is made.
    for (Output& output : result_.graph.outputs) output.value = at_hand(output.value, frames_.front().origin);
    result_.graph.nodes = std::move(nodes_);
    return std::move(result_);
  }

 private:
  using SharedOrigin = std::shared_ptr<const Origin>;

  /// The whole program, or a call that has been entered.
  struct Frame {
    std::string name;
    SharedOrigin origin;
    /// The value that stands for each tensor within this call, by the tensor's id.
    llvm::DenseMap<const void*, Tensor> visible = llvm::DenseMap<const void*, Tensor>();
  };

  void show(const Tensor& tensor) { frames_.back().visible[tensor.id()] = tensor; }

  void enter(Node node) {
    node.args.back() = at_hand(node.args.back(), frames_.back().origin);
    frames_.push_back({node.args.front().get<std::string>(), node.origin});
    node.args.back().for_each_tensor([&](const Tensor& input) {
      show(input);
      used_.erase(input.id());
    });
    result_.inputs_and_outputs[frames_.back().name].first = unpack<Tensors>(node.args.back());
    nodes_.push_back(std::move(node));
  }

  void leave(Node node) {
    const std::string name = node.args.front().get<std::string>();
    auto& [inputs, outputs] = result_.inputs_and_outputs[name];
    if (!entered_.contains(name)) {
      inputs = unpack<Tensors>(node.args[1]);
      outputs = unpack<Tensors>(node.args.back());
      return;
    }
    for (const Tensor& input : inputs) keep_alive(input);
    node.args.back() = at_hand(node.args.back(), frames_.back().origin);
    outputs = unpack<Tensors>(node.args.back());
    frames_.pop_back();
    last_left_ = name;
    for (const Tensor& output : outputs) show(output);
    nodes_.push_back(std::move(node));
  }

  /// `unflatten` removes dead nodes, and would pass None for an argument of which lowering has left no use.
  void keep_alive(const Tensor& input) {
    if (used_.contains(input.id())) return;
    const Op& op = ops_for(source_).at("_assert_tensor_metadata");
    add({.op = {std::shared_ptr<const Op>(), &op}, .args = op.signature.bind({input}, {})});
  }

  /// `unflatten` goes by a node's stack of modules, which a node that a pass has added or moved may not have right.
  bool is_in_this_frame(const Node& node) const {
    const std::vector<std::string> stack = module_stack(node.origin.get());
    std::string innermost;
    for (const std::string& frame : stack) {
      if (entered_.contains(call_name(frame))) innermost = call_name(frame);
    }
    return stack.empty() || innermost == frames_.back().name;
  }

  void add(Node node) {
    if (!is_in_this_frame(node)) {
      auto origin = std::make_shared<Origin>(*frames_.back().origin);
      if (node.origin) origin->op = node.origin->op;
      node.origin = std::move(origin);
    }
    for (Value& arg : node.args) arg = at_hand(arg, node.origin);
    if (node.op->name() == kSubmoduleEdge) {
      node.op = {std::shared_ptr<const Op>(), &aten().permute};
      node.args.emplace_back(iota(node.args.front().tensor().rank()));
    }
    for (const Value& result : node.results) result.for_each_tensor([&](const Tensor& tensor) { show(tensor); });
    nodes_.push_back(std::move(node));
  }

  Value at_hand(const Value& value, const SharedOrigin& user) {
    return value.map([&](const Tensor& tensor) { return at_hand(tensor, user); }, std::identity());
  }

  Tensor at_hand(const Tensor& tensor, const SharedOrigin& user) {
    used_.insert(tensor.id());
    if (weights_.contains(tensor.id())) return tensor;
    if (Tensor known = frames_.back().visible.lookup(tensor.id())) return known;
    const Node* producer = repeater_.producer(tensor);
    // The result of a write in place is the tensor that was written.
    if (const auto written = producer != nullptr ? producer->op->signature.written : std::nullopt)
      return at_hand(producer->args[*written].tensor(), user);
    if (!repeater_.can_repeat(tensor)) {
      refuse(frames_.size() > 1 ? frames_.back().name : last_left_,
             fmt::format("'{}' crosses its edge, and is not in its signature", Names(source_).of(tensor)));
    }
    auto [node, twin] = repeater_.repeated(tensor, [&](const Tensor& operand) { return at_hand(operand, user); });
    node.origin = user;
    nodes_.push_back(std::move(node));
    return frames_.back().visible[tensor.id()] = twin;
  }

  const Graph& source_;
  Repeater repeater_;
  llvm::DenseSet<const void*> weights_;
  /// The tensors that nodes have read. Entering a call takes its inputs out, to learn whether the call reads them.
  llvm::DenseSet<const void*> used_;
  llvm::StringSet<> entered_;
  std::vector<Frame> frames_;
  std::string last_left_;
  std::vector<Node> nodes_;
  SeparatedCalls result_;
};

}  // namespace

Graph with_submodules_noted(Graph graph, bool marks_edges) {
  if (!has_submodule_calls(graph)) return graph;
  if (marks_edges) return with_edges(graph);
  graph.calling_convention =
      with_member(JsonDocument(graph.calling_convention).root(), kAsReadKey, json_string(fingerprint(graph)));
  return graph;
}

std::optional<SeparatedCalls> separate_calls(const Graph& graph) {
  if (!has_submodule_calls(graph)) return std::nullopt;
  const JsonDocument convention(graph.calling_convention);
  const std::string as_read = convention.root().string_or(kAsReadKey);
  const auto is_leave = [](const Node& node) { return node.op->name() == kSubmoduleLeave; };
  if (llvm::any_of(graph.nodes, is_leave)) return Separator(graph).run();
  if (as_read != fingerprint(graph)) {
    refuse(convention.root()[kSubmoduleCallsKey].members().front().first,
           "the graph was rewritten without regard to it; go straight from .pt2 to .pt2, and in Python load with "
           "keep_submodules=True");
  }
  return Separator(with_edges(graph)).run();
}

std::string signature_with(const Json& signature, const std::pair<Tensors, Tensors>& inputs_and_outputs,
                           llvm::function_ref<std::string(const Tensor&)> argument) {
  JsonObject json;
  for (const auto& [key, value] : signature.members()) {
    if (key != "inputs" && key != "outputs") {
      json.raw(key, value.text());
      continue;
    }
    const Tensors& tensors = key == "inputs" ? inputs_and_outputs.first : inputs_and_outputs.second;
    const auto is_tensor = [](const Json& old) { return !name_of(old).empty(); };
    if (llvm::count_if(value.items(), is_tensor) != std::ssize(tensors)) value.refuse("the graph has lost this call");
    const auto* next = tensors.begin();
    json.raw(key, json_list(value.items(),
                            [&](const Json& old) { return is_tensor(old) ? argument(*next++) : old.text(); }));
  }
  return json.text();
}

}  // namespace primref
