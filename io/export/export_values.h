// The values that one graph of an exported program names, and what the file records of them.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <primref/graph/value.h>
#include <primref/io/json.h>

namespace primref {

/// The use of a value whose shape is not the recorded one.
struct Disputed : Error {
  explicit Disputed(const std::string& message) : Error(ErrorKind::value, message) {}
};

class RecordedValues {
 public:
  RecordedValues(const Json& graph, const Json& program, llvm::StringMap<Size>& symbols)
      : graph_(graph), program_(program), symbols_(symbols) {}
  RecordedValues(const RecordedValues&) = delete;
  virtual ~RecordedValues() = default;

  Value declare_input(const Json& argument);
  void define(const std::string& name, const Value& value);
  /// A symbolic bool comes as 0 or 1.
  Value argument(const Json& json);

 protected:
  virtual Value read_subgraph(const Json& graph) = 0;

  /// The values of one output or input of the schema, with the metadata that the file records.
  std::vector<std::pair<std::string, Value>> declared(const Json& json);
  /// The name of each result, and its metadata if it is a tensor.
  using RecordedResults = std::vector<std::pair<std::string, std::optional<Json>>>;
  RecordedResults recorded_results(const Json& node) const;
  std::vector<std::optional<DType>> recorded_dtypes(const Json& node) const;
  /// The device of the node's first tensor, or nothing.
  std::string device_of(const Json& node) const;
  /// For each dim of a tensor, or for an integer, the name of the new symbol that it is, or nothing.
  std::vector<std::string> unbound_symbols(const std::string& name, const std::optional<Json>& meta) const;
  static bool has_recorded_shape(const Json& meta, const Tensor& tensor);
  /// Whether each tensor that the node takes has the dtype that the file records for it.
  bool has_recorded_operands(const Json& node) const;
  /// "float32[2, ?]".
  static std::string describe_record(const Json& meta);

  Json graph_;
  Json program_;
  llvm::StringMap<Size>& symbols_;
  /// For a value that primref and the file disagree about, the error that a use of it gives.
  llvm::StringMap<std::string> disputed_;

 private:
  Value list(const Json& json, std::string_view kind);
  const Value& lookup(const Json& name) const;
  Size symbol(std::string_view name);
  Scalar number(const Json& json);
  Size size(const Json& json);
  Tensor recorded_tensor(const std::string& name);

  llvm::StringMap<Value> values_;
  llvm::StringMap<std::shared_ptr<Storage>> storages_;
};

}  // namespace primref
