// Recorded calls, and the files that hold them.
#pragma once

#include <primref/io/files.h>
#include <primref/refs/subscript.h>

namespace primref {

/// A call of an op, or "getitem" or "setitem".
struct Invocation {
  std::string op;
  /// For "getitem" `[x]`, and for "setitem" `[x, value]`.
  Args args;
  Kwargs kwargs;
  std::vector<Subscript> key;

  Results apply(Builder& builder) const;
  Invocation map(llvm::function_ref<Tensor(const Tensor&)> replace) const;
  /// The same windows on other storages, one for each of this call's.
  Invocation on_storages(llvm::function_ref<Storage(const Storage&)> replace) const;
  /// Every tensor, always in the same order.
  Tensors tensors() const;
  /// By position ("0") or by keyword.
  const Value& argument(std::string_view place) const;
};

struct ExpectedOutput {
  /// Contiguous.
  Tensor values;
  Shape strides;
  /// The argument whose memory the result shares, by position or by keyword. Empty for a fresh result.
  std::string alias_of;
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
};

std::vector<Case> cases_from_json(std::string_view text);
std::vector<Case> load_cases(const Path& file);
/// The file itself, or the `.json` files under a folder, in order.
std::vector<Path> case_files(const Path& file_or_folder);

}  // namespace primref
