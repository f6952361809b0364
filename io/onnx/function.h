// Builds the nodes of one model, in the operators and dtypes that a profile has.
#pragma once

#include <primref/io/onnx.h>

#include "syntax.h"

namespace primref::onnx {

/// A tensor that the model holds.
struct Initializer {
  Ssa value;
  /// Null for a small constant, which has its bytes here.
  const Input* weight = nullptr;
  std::string bytes;
};

/// Dim `i` of a value is dim `dims[i]` of `source`.
struct Transposition {
  Ssa source;
  Ints dims;
};

struct UnbiasedConvolution {
  std::string_view type;
  Ssas inputs;
  Attributes attributes;
  const Origin* origin = nullptr;
};

using BodyBuilder = llvm::function_ref<Ssas(llvm::ArrayRef<Ssa> inputs)>;

class Function final : public emit::Function {
 public:
  Function(const OnnxOptions& options, const Registry& ops);

  // In function.cpp.
  bool has(OnnxDefect defect) const { return options.profile.defects.contains(defect); }
  /// The dtype in which the runtime can apply an operator to such values: their own, or one that holds them all.
  std::optional<DType> working_dtype(std::string_view type, DType dtype) const;
  bool takes(std::string_view type, DType dtype) const { return working_dtype(type, dtype).has_value(); }
  /// Adds a node, with casts around it if the runtime lacks the dtype. `results` give the types.
  Ssas op(std::string_view type, Ssas inputs, Ssas results, Attributes attributes = {});
  Expr op(std::string_view type, Ssas inputs, DType dtype, Sizes shape, Attributes attributes = {});
  /// The same for one result of the first input's type.
  Expr map(std::string_view type, Ssas inputs, Attributes attributes = {});
  Ssa constant_tensor(DType dtype, Sizes shape, llvm::ArrayRef<Scalar> elements);
  /// The same, but not shared with an equal one.
  Ssa own_constant(DType dtype, Sizes shape, llvm::ArrayRef<Scalar> elements);
  /// Whether the runtime can compute x when it loads the model.
  bool is_constant(const Ssa& x) const { return constants_.contains(x.id); }
  /// Null unless x is a weight itself.
  const Input* weight_of(const Ssa& x) const;
  /// The node's tensor results, computed as for a target that lacks its op.
  Ssas by_rule(const Node& node);

  Ssas emit(const Node& node) override;
  Ssa embedded(const Input& weight) override;
  Ssa constant(const Scalar& number, DType dtype) override;
  Ssa constant_list(const Ints& numbers) override;

  // In control_flow.cpp.
  /// A body whose inputs have these types.
  std::shared_ptr<Body> body(llvm::ArrayRef<Ssa> inputs, BodyBuilder build);
  Ssas branch(const Ssa& condition, llvm::function_ref<Ssas()> if_true, llvm::function_ref<Ssas()> if_false);
  /// For an operator that may drop or spread a NaN: its `results` if the sum of its `operands` is finite, and else what
  /// `repair` gives.
  Ssas repaired_unless_finite(const Ssas& results, const Ssas& operands, llvm::function_ref<Ssas()> repair);
  /// Forgets the sizes that `work` computes or binds.
  Ssas with_own_sizes(llvm::function_ref<Ssas()> work);
  /// Gives a symbol its value, even if it has one.
  void rebind(const Size& symbol, const Ssa& value) { sizes_[brief(symbol)] = value; }

  // In checks.cpp.
  /// The run fails with the message unless the 0-dim bool is true.
  void require(const Ssa& holds, const std::string& message);
  /// The same values, but only once the checks so far have passed.
  Ssa after_checks(const Ssa& x);
  /// Makes an index or a divisor wait for the checks, so that a bad value gives the check's message and not the
  /// runtime's own error. A constant is left as it is.
  Ssa guarded(const Ssa& x) { return is_constant(unexpanded(x)) ? x : after_checks(x); }
  /// An int64[1] that is 0, and that depends on all the checks so far.
  Ssa checked_zero;

  // In elementwise.cpp.
  /// An operator that broadcasts. It works on the operands as they were before they were expanded.
  Expr elementwise(std::string_view type, llvm::ArrayRef<Ssa> operands, DType dtype, Attributes attributes = {});
  /// The same values, from a node that the optimizer does not look through.
  Ssa unfused(const Ssa& x);
  Ssa basic(Basic name, llvm::ArrayRef<Ssa> operands, DType dtype) override;
  Ssa convert(const Ssa& x, DType dtype) override;

  // In shapes.cpp.
  Ssa reshape(const Ssa& x, Sizes shape) override;
  Ssa broadcast(const Ssa& x, Sizes shape, const Ints& dims) override;
  /// As NumPy broadcasts. A node is added only once something other than an elementwise operator reads the result.
  Expr expand(const Ssa& x, Sizes shape);
  /// What x was expanded from, or else x.
  Ssa unexpanded(const Ssa& x) const;
  Ssa slice(const Ssa& x, int64_t dim, const Size& start, const Size& count, const Size& step = 1) override;
  Ssa concatenate(llvm::ArrayRef<Ssa> parts, int64_t dim) override;
  Ssa iota(DType dtype, Sizes shape, int64_t dim) override;
  Ssa length_of(const Ssa& x, int64_t dim) override;
  /// Transpositions that undo each other leave no node.
  Ssa transpose(const Ssa& x, const Ints& dims);
  /// What x is a transposition of, which may be x itself.
  Transposition transposition_of(const Ssa& x) const;

  // In reductions.cpp and indexing.cpp.
  Ssa reduce(const Ssa& x, const Ints& dims, Combine how) override;
  Ssa gather(const Ssa& x, Ssas indices) override;
  Ssa scatter(const Ssa& x, Ssas indices, const Ssa& rows, Combine how, bool is_unique) override;

  const OnnxOptions& options;
  /// The innermost body, as far as it has been built.
  Body current;
  std::vector<Initializer> initializers;
  /// The ids of the values that DequantizeLinear has given.
  llvm::DenseSet<int64_t> dequantized;
  /// By the id of its result, each convolution that has no bias.
  llvm::DenseMap<int64_t, UnbiasedConvolution> unbiased_convolutions;

 private:
  /// A node as it is given.
  Ssas add(std::string_view type, llvm::ArrayRef<Ssa> inputs, Ssas results, Attributes attributes);
  Ssa materialized(const Ssa& x);

  const Registry& ops_;
  /// The profile's target, without the ops whose rules are being applied.
  Target target_;
  /// By their type and their bytes.
  llvm::StringMap<Ssa> small_constants_;
  // The keys are the ids of values.
  llvm::DenseSet<int64_t> constants_;
  llvm::DenseMap<int64_t, Ssa> before_expanding_;
  llvm::DenseMap<int64_t, Ssa> before_reshaping_;
  llvm::DenseMap<int64_t, Transposition> transpositions_;
  /// The expansions that have their node in this body or in one around it.
  llvm::DenseMap<int64_t, Ssa> materialized_;
};

}  // namespace primref::onnx
