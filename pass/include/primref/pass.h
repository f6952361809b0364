// The pass alone, for a compiler that has its own LLVM or no exceptions: load, decompose, check, walk and save.
// It needs C++17 and the standard library. Nothing here throws, and libprimref_pass shows no other symbol.
//
//   const auto model = primref::pass::Graph::load("model.pt2");
//   if (!model) return report(model.error());
//   primref::pass::Options options;
//   options.target = "accelerator";
//   const auto lowered = model->decompose(options);
//   if (!lowered) return report(lowered.error());
//   const auto program = lowered->program();
//   if (!program) return report(program.error());
//   for (const primref::pass::Node& node : program->nodes) std::puts(node.op.c_str());
#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace primref::pass {

class Graph;

struct Error {
  enum class Kind : uint8_t {
    invalid,      ///< A file, a graph or an option is wrong.
    unsupported,  ///< It may be right, but primref or the target has no way to do it.
    system,       ///< A file or memory failed.
    defect,       ///< A rule contradicts its op's definition.
  };

  Kind kind = Kind::invalid;
  std::string message;
};

/// A value, or why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
  Result(Error error) : error_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return value_.has_value(); }
  const T& operator*() const& { return *value_; }
  T operator*() && { return std::move(*value_); }
  const T* operator->() const { return &*value_; }
  const Error& error() const { return error_; }

 private:
  std::optional<T> value_;
  Error error_;
};

struct Size {
  int64_t value = 0;
  /// Such as "2*n", for a size that is known only at run time. `value` then means nothing.
  std::string expression = {};
};

/// An argument or a result. Its kind says which members count.
struct Value {
  enum class Kind : uint8_t {
    none,
    tensor,
    boolean,
    integer,
    real,
    complex,
    list,
    text,
    dtype,
    memory_format,
    layout,
    device,
    graph
  };

  // For rules.
  static Value boolean(bool truth) { return of_integer(Kind::boolean, truth ? 1 : 0); }
  static Value integer(int64_t number) { return of_integer(Kind::integer, number); }
  static Value real(double number) {
    Value value{Kind::real};
    value.number = number;
    return value;
  }
  static Value list(std::vector<Value> items) {
    Value value{Kind::list};
    value.items = std::move(items);
    return value;
  }

  Kind kind = Kind::none;
  /// A tensor's name; a text; or a dtype, a memory format, a layout or a device by its name.
  std::string text = {};

  // Of a tensor. Strides and the offset count elements.
  std::string dtype = {};
  std::vector<Size> shape = {};
  std::vector<Size> strides = {};
  Size offset = {};
  /// The first tensor on its memory, which may be itself. Empty within a rule.
  std::string storage = {};

  /// An integer, or a bool as 0 or 1. A real number that is known only at run time has its `expression` here too.
  Size size = {};
  /// A real or a complex number.
  std::complex<double> number = {};
  std::vector<Value> items = {};
  /// The graph that a higher-order op holds.
  std::shared_ptr<const Graph> graph = {};

 private:
  static Value of_integer(Kind kind, int64_t number) {
    Value value{kind};
    value.size.value = number;
    return value;
  }
};

struct Input {
  std::string name;
  /// "input", "parameter", "buffer" or "constant".
  std::string role;
  Value value;
  /// The tensor as the caller and the weights hold it, if the host has to convert that to `value`'s dtype or layout.
  std::optional<Value> host;
};

struct Node {
  /// "aten.index_select.default".
  std::string op;
  /// Every argument in the schema's order, with defaults filled in, and the name of each.
  std::vector<Value> args;
  std::vector<std::string> arg_names;
  std::vector<Value> results;
  /// The op that it was lowered from, the model's module, and its "file:line". Each may be empty.
  std::string origin;
  std::string module;
  std::string source;
  /// Its indices lie in [0, size), and need no check.
  bool in_range = false;
  /// `partial` has left it to the host.
  bool on_host = false;
  /// It was narrowed to int32 without a proof that its result fits.
  bool may_overflow = false;
  /// In the explicit form: its indices are known to name no element twice.
  bool unique_indices = false;
};

struct Output {
  std::string name;
  Value value;
  /// What the host converts it to, or nothing.
  std::string host_dtype;
  /// It stands for the graph's asserts. If it is false, the other outputs and the mutations mean nothing.
  bool is_verdict = false;
  /// It is the true size of a padded output, and no output of the model. See `Graph::true_sizes`.
  bool is_size = false;
  /// It is a 0-dim tensor in the place of a number.
  bool is_number = false;
};

/// `value` is to be written to `input` after the last node. Both are names.
struct Mutation {
  std::string input;
  std::string value;
};

/// A graph as plain data. The nodes run in order.
struct Program {
  std::vector<Input> inputs;
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  std::vector<Mutation> mutations;
};

struct Misfit {
  /// Its position in `Program::nodes`.
  size_t node = 0;
  std::string reason;
  std::string remedy;
};

/// Emits a call of an op such as "aten.lt.Scalar", and returns its results. Trailing defaults may be left out.
using Emit = std::function<Result<std::vector<Value>>(const std::string& op, const std::vector<Value>& args)>;
/// Takes an op's arguments, and returns its results in terms of other ops.
using Rule = std::function<Result<std::vector<Value>>(const Emit& emit, const std::vector<Value>& args)>;

struct Options {
  /// "prims", "core-aten", "accelerator", "explicit", "stablehlo", "onnx", the path of a target file, or the text of
  /// one.
  std::string target = "prims";
  /// Ops to leave as they are.
  std::vector<std::string> keep = {};
  /// By the name of an overload, which may be a prim or unknown to primref.
  std::map<std::string, Rule> rules = {};
  /// Leave no in-place node.
  bool functional = false;
  /// False drops every assert.
  bool checks = true;
  /// Nodes that can't be made to fit are marked `on_host`, where they would be an error.
  bool partial = false;
  /// Bind symbolic sizes, by the shapes of inputs or by name.
  std::map<std::string, std::vector<int64_t>> input_shapes = {};
  std::map<std::string, int64_t> sizes = {};
  /// Which values become constants: "none", "constants" or "weights". Empty leaves that to the target.
  std::string fold = {};
};

struct StableHloOptions {
  /// Ops that become composites.
  std::vector<std::string> keep = {};
  /// False leaves the verdict out.
  bool checks = true;
  /// The weights that are only read become constants.
  bool embed_weights = false;
  /// Each written input is marked as the buffer of its new value.
  bool donate = false;
  /// `@main` takes a `tensor<2xui32>` last, which fixes its random draws.
  bool key = false;
  /// Of the products in float32: "default", "high" or "highest".
  std::string precision = "highest";
  /// "xla", "iree", or "auto", which is IREE if a shape is dynamic.
  std::string compiler = "auto";
};

struct OnnxOptions {
  /// "onnx", "onnx-plain", "onnx-tensorrt", the path of a target file, or the text of one.
  std::string target = "onnx";
  /// From 18 to 23.
  int64_t opset = 20;
  /// False leaves every check out.
  bool checks = true;
  /// New names for the model's first inputs and outputs, in order.
  std::vector<std::string> input_names = {};
  std::vector<std::string> output_names = {};
  /// For an input or an output, by its name in the model: the names of its dynamic dims.
  std::map<std::string, std::map<int64_t, std::string>> dim_names = {};
  /// The weights go to a file beside the model even under 2 GB.
  bool external_data = false;
};

/// A cheap handle to a graph that never changes. Any thread may use it.
class Graph {
 public:
  /// A `.pt2` archive or a graph file. The schemas of custom ops, such as "mylib::swirl(Tensor x) -> Tensor", say what
  /// those write and alias.
  static Result<Graph> load(const std::string& path, const std::vector<std::string>& schemas = {}) noexcept;
  static Result<Graph> from_json(const std::string& text) noexcept;

  Result<Graph> decompose(const Options& options = {}) const noexcept;
  /// What a target, given as in `Options`, won't take.
  Result<std::vector<Misfit>> check(const std::string& target) const noexcept;

  Result<Program> program() const noexcept;
  /// The whole storage of a parameter, a buffer or a constant, read from its file now.
  Result<std::vector<unsigned char>> weights(const std::string& input) const noexcept;
  /// For each dim of a padded output, the name of the output with its true size, or "". Empty for any other output.
  Result<std::vector<std::string>> true_sizes(const std::string& output) const noexcept;

  /// Lowers the graph, and gives it as the text of a StableHLO module.
  Result<std::string> stablehlo(const StableHloOptions& options = {}) const noexcept;
  /// Lowers the graph, and writes it as an ONNX model with its weights. Returns the files written.
  Result<std::vector<std::string>> save_onnx(const std::string& path, const OnnxOptions& options = {}) const noexcept;
  /// In the format that the extension names. Returns the files written.
  Result<std::vector<std::string>> save(const std::string& path) const noexcept;
  /// "json" without weights, "text", "dot", "svg" or "html".
  Result<std::string> print(const std::string& format = "text") const noexcept;

 private:
  friend class Bridge;
  explicit Graph(std::shared_ptr<const void> graph) : graph_(std::move(graph)) {}

  std::shared_ptr<const void> graph_;
};

}  // namespace primref::pass
#pragma GCC visibility pop
