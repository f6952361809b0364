// Recorded calls, and the files that hold them.
#pragma once

#include <primref/conform/compare.h>
#include <primref/conform/seeded_data.h>
#include <primref/graph/graph.h>
#include <primref/io/files.h>
#include <primref/io/json.h>
#include <primref/refs/subscript.h>

namespace primref {

class Backend;

/// As a vector of the tensor's dtype.
Tensor all_of_storage(const Tensor& tensor);

/// Whether the argument holds positions or a mask, and not values.
bool is_index_parameter(const Op& op, size_t position);

/// A slice is a list of three, and an ellipsis the string "...".
Value as_value(const Subscript& item);
Subscript as_subscript(const Value& item);

/// A call of an op, or "getitem" or "setitem", or a "program".
struct Invocation {
  std::string op;
  /// For "getitem" `[x]`, and for "setitem" `[x, value]`. A program has a list of inputs for each run.
  Args args;
  Kwargs kwargs;
  std::vector<Subscript> key;
  /// A program's graph, all of whose inputs are tensors. For each run, the results are the graph's outputs and then the
  /// inputs that it writes.
  std::shared_ptr<const Graph> program;
  /// The seeds of the call's large tensors. A file or a script writes a tensor as its seed if the seed still describes
  /// the tensor.
  std::vector<SeededData> seeds;

  /// With the keyword-only arguments as keywords, and no others.
  static Invocation of(const Op& op, Args args);
  static Invocation of(Graph program, llvm::ArrayRef<Tensors> runs);

  bool is_subscript() const { return op == "getitem" || op == "setitem"; }
  /// Null for a subscript, and for an op that primref doesn't know.
  const Op* definition() const;
  /// "index_add" for every form of it.
  std::string family() const;
  /// Whether the op depends on where its first argument lies in its storage.
  bool uses_addresses() const;
  /// The dtype of the first tensor, or else the call's `dtype` argument.
  DType dtype() const;
  /// The argument that the call writes to, if any.
  Tensor written() const;
  /// Every tensor that the call writes, including those that it does not return, such as a batch norm's statistics or a
  /// program's inputs.
  Tensors all_written() const;
  /// The same call by its full name, with every default filled in.
  Invocation completed() const;

  /// The arguments, then the keywords' values. A key is the second, as a list of what `as_value` gives.
  Args flattened() const;
  /// The same call with other values, in the order of `flattened`.
  Invocation with(Args flattened) const;

  Results apply(Builder& builder) const;
  Invocation map(llvm::function_ref<Tensor(const Tensor&)> replace) const;
  /// The same windows on other storages, one for each of this call's.
  Invocation on_storages(llvm::function_ref<Storage(const Storage&)> replace) const;
  /// Every tensor, always in the same order.
  Tensors tensors() const;
  /// For each of `tensors()`, whether the tensor holds positions or a mask.
  llvm::SmallVector<bool, 8> index_roles() const;
  int64_t element_count() const;
  /// By position ("0") or by keyword.
  const Value& argument(std::string_view place) const;
};

struct ExpectedOutput {
  /// Contiguous.
  Tensor values;
  Shape strides;
  /// The argument whose memory the result shares, by position or by keyword. Empty for a fresh result.
  std::string alias_of;
  /// In place of the case's, for a program whose results differ in precision.
  std::optional<Tolerance> tolerance;
};

struct Case {
  std::string name;
  Invocation call;

  /// The leading results.
  std::vector<ExpectedOutput> outputs;
  double rtol = 0;
  double atol = 0;

  /// PyTorch's exception class, if the call must be refused.
  std::string error;
  /// The meta evaluator may accept the call.
  bool needs_data = false;
  /// The reference gave the outputs, so a file need not hold large ones.
  bool is_by_reference = false;
};

/// The call, with what the reference gives as its expectation.
Case answer(std::string name, const Invocation& call);
Case answer(std::string name, const Invocation& call, Backend& reference);
/// Why the reference refuses the call, or nothing.
std::string refusal_of(const Invocation& call);

/// `op`, `args`, `kwargs` and `storages`, as a case has them, with every element listed.
JsonObject call_json(const Invocation& call);
JsonObject case_json(const Case& test);
JsonObject tensor_json(const Tensor& tensor);
/// A case file from its cases' JSON, in the oldest version of the format that can hold them.
std::string case_file_text(llvm::ArrayRef<std::string> cases);

/// A tensor that has its own `data`.
Tensor read_tensor(const Json& json);
std::vector<Case> cases_from_json(std::string_view text);
std::vector<Case> load_cases(const Path& file);
/// The file itself, or the `.json` files under a folder but for those named `*.graph.json`, in order.
std::vector<Path> case_files(const Path& file_or_folder);

}  // namespace primref
