// A graph: inputs, nodes in the order in which they run, outputs, and the mutations of inputs.
//
//   for (const Node& node : graph.nodes) fmt::print("{}\n", node.op->name());
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <primref/graph/range_check.h>

namespace primref {

class Registry;

/// Where a node came from. Any part may be empty.
struct Origin {
  std::string op;      ///< The op of the original graph that a rule replaced.
  std::string module;  ///< "layers.0.mlp"
  std::string source;  ///< "model.py:46"
  /// The node's metadata in a `.pt2` archive, as JSON, for writing it back.
  std::shared_ptr<const std::string> export_metadata;
};

struct Node {
  /// Owns an unknown op; only points to one of a registry.
  std::shared_ptr<const Op> op;
  /// One for each parameter.
  Args args;
  Results results;
  /// One for each result.
  llvm::SmallVector<std::string, 1> names;
  std::shared_ptr<const Origin> origin;
  /// On an `_assert_async` that stands for an op's own range check.
  std::shared_ptr<const RangeCheck> range_check;
  /// The node's indices lie in [0, size): an earlier check says so, or the caller promised it, or a rule made them.
  bool in_range = false;
  /// The target doesn't take the node, so the host has to run it.
  bool on_host = false;
  /// Arithmetic that was narrowed from int64 without a proof that it fits, or the assert that watches over it.
  bool may_overflow = false;
  /// Everything is concrete and the meta rule has left nothing to check at run time, so passes reuse the results while
  /// the operands keep their layouts. Only the graph builder sets it. To change a node, build a new one.
  bool is_settled = false;
  /// False once the meta rule or a proof has shown that the op itself cannot refuse. Ask `effects_of`, which also looks
  /// into regions.
  bool may_refuse = true;
  /// No two of its indices name the same element. Only the explicit form says so.
  bool unique_indices = false;

  bool is(const Op& other) const { return op.get() == &other; }
  /// None if this overload has no such parameter.
  const Value& named(std::string_view parameter) const { return op->signature.argument(args, parameter); }
  template <class T>
  T arg(std::string_view parameter) const {
    return unpack<T>(named(parameter));
  }
  /// The op must have the parameter.
  void set(std::string_view parameter, Value value);
  /// The first argument and the first result, which must be tensors.
  const Tensor& self() const { return args.front().tensor(); }
  const Tensor& result() const { return results.front().tensor(); }
  /// Null unless the first result is a tensor.
  const Tensor* result_if() const { return results.empty() ? nullptr : results.front().get_if<Tensor>(); }

  /// Every tensor that the node reads or writes.
  void for_each_operand(llvm::function_ref<void(const Tensor&)> visit) const;
  bool any_operand(llvm::function_ref<bool(const Tensor&)> holds) const;
  /// Every tensor among its results.
  void for_each_result(llvm::function_ref<void(const Tensor&)> visit) const;
  bool any_result(llvm::function_ref<bool(const Tensor&)> holds) const;
  /// Whether the tensor shares the storage of an operand.
  bool aliases_operand(const Tensor& tensor) const;
};

/// An op of a registry, as a node holds it.
inline std::shared_ptr<const Op> unowned(const Op& op) { return {std::shared_ptr<const Op>(), &op}; }

/// "node 'y' (model.py:46)", for messages.
std::string describe(const Node& node);

/// The bytes of a storage that a file holds. They are read only when someone needs them.
struct Weights {
  int64_t bytes = 0;
  /// A new copy in host memory.
  std::function<Storage()> load;
  /// They were exported without data, and load as zeros.
  bool is_blank = false;
};

/// The rest of the archive that a graph came from: other programs, extra files and sample inputs.
struct ArchiveRest {
  /// The name of the graph's own program.
  std::string program;
  /// By their paths within the archive's folder.
  std::vector<std::pair<std::string, Weights>> members;
};

enum class Role : uint8_t { input, parameter, buffer, constant };
std::string_view describe(Role role);

/// How much of an input's declared layout the program's values depend on. Each includes those before it.
enum class LayoutNeed : uint8_t {
  any,      ///< An argument with another layout is copied into the declared one.
  strides,  ///< One with other strides is refused.
  offset,   ///< So is one at another offset in its storage.
  memory,   ///< The program also reaches memory between or around the elements, which no copy has.
};
std::string_view describe(LayoutNeed need);
LayoutNeed layout_need_named(std::string_view name);

struct Input {
  std::string name;
  /// A tensor; or a symbolic integer; or a number, string or None that is fixed.
  Value value;
  Role role = Role::input;
  /// A weight's name in its module: "layers.0.weight".
  std::string target;
  /// False for a buffer that is not in the module's state dict.
  bool persistent = true;
  /// The same object for inputs that share a storage. Null if the graph came without weights.
  std::shared_ptr<const Weights> weights;
  /// The tensor as the caller and the weights file hold it, if the host has to convert that: to another layout, or to
  /// int32 after a check that each value fits. What is written to the input is converted back.
  Tensor host;
  LayoutNeed layout_need = LayoutNeed::any;

  const Tensor& held() const { return host ? host : value.tensor(); }
};

struct Output {
  std::string name;
  Value value;
  /// What the host converts it to.
  std::optional<DType> host_dtype;
  /// It stands for the graph's asserts. If it is false, the other outputs mean nothing, and no mutation is applied.
  bool is_verdict = false;
  /// If it is padded: for each dim, the name of the output that has its true size, or nothing. The host cuts it.
  std::vector<std::string> host_sizes;
  /// It is such a size, and no output of the program.
  bool is_size = false;
  /// It is a 0-dim tensor in the place of a number that depends on data.
  bool is_number = false;
};

/// In a functional graph: `value` is to be written to `input` after the last node.
struct Mutation {
  Tensor input;
  Tensor value;
};

/// Nodes run in order. Tensors that share a storage alias, and a write through one is seen through all.
struct Graph {
  std::vector<Input> inputs;
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  std::vector<Mutation> mutations;
  /// How PyTorch calls the program, as JSON, for writing a `.pt2` archive. Empty if it didn't come from one.
  std::string calling_convention;
  /// The ops that it was built from, and that its rules may call. They must outlive it. Null stands for the built-in
  /// ones.
  const Registry* registry = nullptr;
  /// The pass has left it in the explicit form.
  bool is_explicit = false;
  /// False once lowering has removed a `detach` that a gradient could reach. PyTorch would then compute other gradients
  /// than the model's, so it gets the outputs detached.
  bool is_differentiable = true;
  /// What is to be written with it into an archive. May be null.
  std::shared_ptr<const ArchiveRest> archive;

  bool has_verdict() const { return !outputs.empty() && outputs.back().is_verdict; }
  /// These visit the inputs and the outputs that are tensors.
  void for_each_input(llvm::function_ref<void(const Tensor&)> visit) const;
  void for_each_output(llvm::function_ref<void(const Tensor&)> visit) const;
};

/// The name of each tensor of a graph, which must outlive this.
class Names {
 public:
  explicit Names(const Graph& graph);

  /// An error if the tensor is not of the graph.
  std::string_view of(const Tensor& tensor) const;
  /// The first value on the tensor's storage.
  std::string_view of_base(const Tensor& tensor) const { return by_storage_.lookup(tensor.storage().get()); }

 private:
  llvm::DenseMap<const void*, std::string_view> by_id_;
  llvm::DenseMap<const Storage*, std::string_view> by_storage_;
};

/// Visits the symbols of a size, or of a tensor's shape, strides and offset.
void for_each_symbol_in(const Value& value, llvm::function_ref<void(const Size&)> visit);
/// Visits those of a node's arguments and results, and those that its regions capture.
void for_each_symbol_in(const Node& node, llvm::function_ref<void(const Size&)> visit);
bool is_static(const Node& node);
/// In the order in which inputs and nodes bind them.
std::vector<Size> symbols_of(const Graph& graph);

/// Checks the structure: names are unique, and values and symbols are defined before they are used. It enters
/// regions.
void verify(const Graph& graph);

}  // namespace primref
