// An ONNX graph in memory, and its encoding as protobuf messages.
#pragma once

#include <unordered_map>
#include <variant>

#include "emit/expr.h"

namespace primref::onnx {

using emit::Basic;
using emit::Combine;
using emit::Expr;
using emit::Ssa;
using emit::Ssas;

struct Body;

using Texts = llvm::SmallVector<std::string_view, 2>;

struct Attribute {
  std::string_view name;
  std::variant<int64_t, float, std::string_view, Ints, Texts, std::shared_ptr<Body>> value;
};
using Attributes = std::vector<Attribute>;

/// A node of ONNX.
struct Operation {
  std::string_view type;
  /// The ids of the input values. The id of an absent value stands for an optional input that is left out.
  llvm::SmallVector<int64_t, 3> inputs;
  llvm::SmallVector<int64_t, 1> outputs;
  Attributes attributes;
  /// What the names of its outputs start with.
  std::string stem;
  /// For a check, what the runtime should say when it fails. It becomes the node's name.
  std::string message;
  std::shared_ptr<const Origin> origin;
};

/// The main graph, or that of an If or a Loop.
struct Body {
  Ssas inputs;
  Ssas outputs;
  std::vector<Operation> operations;
};

/// Whether an output of the operation is in `live`.
bool is_live(const Operation& operation, const llvm::DenseSet<int64_t>& live);
/// Removes the operations that no output needs, also from the bodies within. It adds the values that are read to
/// `live`.
void remove_dead_operations(Body& body, llvm::DenseSet<int64_t>& live);

/// A `TensorProto.DataType`.
int64_t code_of(DType dtype);

/// Hands out names, each once. Any text is made valid UTF-8 first, as protobuf demands.
class UniqueNames {
 public:
  /// `wanted` if that name is free, and otherwise `wanted` with a number.
  std::string take(std::string_view wanted);

 private:
  llvm::StringMap<int64_t> uses_;
};

/// Where a tensor's bytes are in another file.
struct ExternalPlace {
  std::string file;
  int64_t offset = 0;
};

/// Encodes the messages of one model.
class Encoder {
 public:
  /// Gives a value a name that no other has, and returns it. A value that is not named here is named after its node.
  const std::string& name(const Ssa& value, std::string_view wanted);
  bool is_named(const Ssa& value) const { return names_.count(value.id) != 0; }

  /// A GraphProto without its initializers. `dim_name` gives the text for a symbolic dim of an input or an output.
  std::string graph(const Body& body, llvm::function_ref<std::string(const Size&)> dim_name);
  /// A GraphProto's entry for an initializer. Unless the data is external, the caller must append the `bytes` bytes of
  /// data.
  std::string initializer(const Ssa& value, int64_t bytes, const std::optional<ExternalPlace>& place) const;
  /// A ModelProto, up to where the bytes of its graph have to follow.
  static std::string model(int64_t opset, int64_t graph_bytes);

 private:
  std::string node(const Operation& operation);
  std::string attribute(const Attribute& given);
  std::string value_info(const Ssa& value, llvm::function_ref<std::string(const Size&)> dim_name) const;

  UniqueNames value_names_;
  UniqueNames node_names_;
  std::unordered_map<int64_t, std::string> names_;
};

}  // namespace primref::onnx
