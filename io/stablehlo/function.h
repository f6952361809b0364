// Writes the body of one function. Its helpers pick the static or the dynamic form of an op, as the shapes need.
#pragma once

#include "sensitivity.h"
#include "syntax.h"

namespace primref::hlo {

/// What the functions of one module share.
struct Module {
  /// The graph's registry of ops.
  const Registry* ops = nullptr;
  /// Whether to avoid the forms that IREE refuses or miscompiles.
  bool is_for_iree = false;
  /// Of the products in float32 and wider dtypes: "DEFAULT", "HIGH" or "HIGHEST".
  std::string precision;
  /// The name of each composite's function, by the JSON of its call.
  llvm::StringMap<std::string> decompositions;
  std::string private_functions;
};

/// A value that only moves the dims of another, or adds or drops dims of size 1.
struct Rearrangement {
  Ssa source;
  /// For each dim, that of the source, or `kNewDim`.
  Ints dims;
};
inline constexpr int64_t kNewDim = -1;

/// Windows of one shape that are written into a tensor.
struct Write {
  Ssa target;
  /// Where the windows start in each dim: absent for 0, a 0-dim value for all of them, or a 1-D value.
  Ssas starts;
  /// The first dim counts the windows, and the others are the target's.
  Ssa windows;
  Combine how = Combine::replace;
  bool is_unique = true;
};

class Function final : public emit::Function {
 public:
  explicit Function(Module& module);

  // In function.cpp.
  /// Adds an op in MLIR's generic syntax. A name without a dialect is StableHLO's. `results` give the types.
  Ssas op(std::string_view name, llvm::ArrayRef<Ssa> operands, Ssas results, std::string_view attributes = "",
          std::string_view regions = "");
  Ssa op(std::string_view name, llvm::ArrayRef<Ssa> operands, DType dtype, Sizes shape,
         std::string_view attributes = "", std::string_view regions = "");
  /// The text of a region, whose block takes values of these types.
  std::string region(llvm::ArrayRef<Ssa> arguments, llvm::function_ref<Ssas(llvm::ArrayRef<Ssa>)> body);
  /// The text of a region that joins two elements.
  std::string combiner(Combine how, DType dtype);
  /// Ends the function, and gives the text of its body.
  std::string finish(llvm::ArrayRef<Ssa> results);

  Ssas emit(const Node& node) override;
  Ssa embedded(const Input& weight) override;
  Ssa constant(const Scalar& number, DType dtype) override;
  Ssa constant_list(const Ints& numbers) override;
  Ssa basic(Basic name, llvm::ArrayRef<Ssa> operands, DType dtype) override;
  Ssa reduce(const Ssa& x, const Ints& dims, Combine how) override;
  Ssa arbitrary_key() override;
  Ssa convert(const Ssa& x, DType dtype) override;
  Ssas add_graph(const Graph& graph, llvm::ArrayRef<Ssa> inputs) override;
  /// Of the graph whose nodes are being added.
  const Sensitivity& sensitivity() const { return *sensitivity_; }
  /// The half-precision value that x is the conversion of, or else x.
  Ssa before_widening(const Ssa& x) const;

  // In shapes.cpp.
  Ssa reshape(const Ssa& x, Sizes shape) override;
  Ssa broadcast(const Ssa& x, Sizes shape, const Ints& dims) override;
  Ssa slice(const Ssa& x, int64_t dim, const Size& start, const Size& count, const Size& step) override;
  Ssa concatenate(llvm::ArrayRef<Ssa> parts, int64_t dim) override;
  Ssa iota(DType dtype, Sizes shape, int64_t dim) override;
  Ssa length_of(const Ssa& x, int64_t dim) override;
  /// Dim `i` of the result is dim `dims[i]` of x. Rearrangements that undo each other leave no op.
  Ssa rearrange(const Ssa& x, const Ints& dims);
  /// What x is a rearrangement of, which may be x itself.
  Rearrangement origin_of(const Ssa& x) const;
  /// Whether x is a rearrangement that has swapped the last two dims.
  bool has_transposed_matrices(const Ssa& x) const;
  Ssa transpose_matrices(const Ssa& x);
  /// The values side by side along a new last dim.
  Ssa stack(Ssas values);

  // In indexing.cpp.
  Ssa gather(const Ssa& x, Ssas indices) override;
  Ssa scatter(const Ssa& x, Ssas indices, const Ssa& rows, Combine how, bool is_unique) override;
  Ssa update_slice(const Ssa& x, const Ssa& update, int64_t dim, const Size& start);

  Module& module;
  /// The weights that `embedded` has been given. The caller writes their constants ahead of the body.
  std::vector<std::pair<const Input*, Ssa>> weights;

 private:
  struct Line {
    std::string text;
    llvm::SmallVector<int64_t, 1> results;
    llvm::SmallVector<int64_t, 3> operands;
  };
  struct Slice {
    int64_t source;
    int64_t dim;
    Size start;
  };

  void add_line(std::string_view text, llvm::ArrayRef<Ssa> results, llvm::ArrayRef<Ssa> operands);
  std::string live_lines();
  Ssa plain_reshape(const Ssa& x, Sizes shape);
  Ssa finished(const Tensor& result, const Ssa& value) override;
  void find_cache_writers(const Graph& graph);
  Ssa gather_along(const Ssa& x, const Ints& dims, const Ssas& indices);
  Ssa write(const Write& wanted);
  Ssa write_by_scatter(const Write& wanted);

  const Sensitivity* sensitivity_ = nullptr;
  /// Of the innermost region.
  std::vector<Line> lines_;
  llvm::StringMap<Ssa> constants_;
  size_t depth_ = 2;
  llvm::DenseSet<int64_t> used_;
  /// The nodes whose result is both an input's new value and a factor of a product, as a written cache is.
  llvm::DenseSet<const Node*> cache_writers_;
  bool writes_cache_ = false;
  // How values were made, by their ids.
  llvm::DenseMap<int64_t, Rearrangement> rearrangements_;
  llvm::DenseMap<int64_t, Ssa> widenings_;
  llvm::DenseMap<int64_t, Slice> slices_;
  llvm::DenseMap<int64_t, Write> writes_;
  /// For the constant tensors of a dynamic size, by their element and type: how many scatters have written to one.
  llvm::StringMap<int64_t> scatters_into_;
};

}  // namespace primref::hlo
