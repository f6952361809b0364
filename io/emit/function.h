// What the emitters share: the walk over an explicit graph, sizes as values, and the meaning of each elementwise prim.
//
// An emitter derives from `Function`, spells the few ops that are pure virtual here, and has a `Table` with a row for
// each prim that is not elementwise. `EntryPoint` gives it the calling convention and the weights.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringMap.h>
#include <primref/decomp/target.h>
#include <primref/graph/graph.h>

namespace primref::emit {

/// A value of the program that is being written.
struct Ssa {
  int64_t rank() const { return std::ssize(shape); }
  explicit operator bool() const { return id >= 0; }

  int64_t id = -1;
  DType dtype = DType::boolean;
  Shape shape;
  /// The number in each element, if it is a constant.
  std::optional<Scalar> fill;
};
using Ssas = llvm::SmallVector<Ssa, 2>;

/// A tensor or a symbolic number of the graph, and the value that stands for it.
struct Declared {
  Value declaration;
  Ssa value;
  /// For messages.
  std::string_view name;
};
/// Takes a 0-dim bool, and what to say if it is false.
using Require = llvm::function_ref<void(const Ssa& holds, const std::string& message)>;

/// The elementwise ops as hardware has them. Their operands have one shape.
// clang-format off
enum class Basic : uint8_t {
  add, subtract, multiply, power, atan2, negate, abs,
  divide,            ///< Integers are cut towards zero. A compiler may multiply floats by the reciprocal.
  remainder,         ///< With the sign of the dividend.
  maximum, minimum,  ///< These may drop a NaN.
  bit_and, bit_or, bit_xor, bit_not,
  shift_left, shift_right_logical, shift_right_arithmetic,  ///< By less than the width.
  floor, ceil, round_to_even, exp, expm1, log, log1p, sqrt, rsqrt, sigmoid, sin, cos, tanh,
  convert,  ///< Neither to bool nor between real and complex. Outside an integer's range it gives anything.
  bitcast,  ///< Between dtypes of one size.
  real, imaginary, complex, select,
  eq, ne, lt, le, gt, ge,
};
// clang-format on

/// How a reduction or a scatter joins two elements.
enum class Combine : uint8_t {
  replace,
  add,
  multiply,
  both,
  either,
  maximum,
  minimum,
  maximum_of_numbers,  ///< It may drop a NaN.
};

class Function {
 public:
  /// A size that takes more than one op is lowered for `target`.
  explicit Function(const Target& target) : target_(target) {}
  Function(const Function&) = delete;
  virtual ~Function() = default;

  // The syntax.

  /// The node's tensor results, by its row in the emitter's table.
  virtual Ssas emit(const Node& node) = 0;
  /// A weight as a constant.
  virtual Ssa embedded(const Input& weight) = 0;
  /// A 0-dim constant.
  virtual Ssa constant(const Scalar& number, DType dtype) = 0;
  /// A 1-D constant in int64.
  virtual Ssa constant_list(const Ints& numbers) = 0;
  virtual Ssa basic(Basic op, llvm::ArrayRef<Ssa> operands, DType dtype) = 0;
  virtual Ssa reshape(const Ssa& x, Sizes shape) = 0;
  /// Dim `i` of x becomes dim `dims[i]`. A dim of x that is not 1 must have the size of that dim.
  virtual Ssa broadcast(const Ssa& x, Sizes shape, const Ints& dims) = 0;
  virtual Ssa slice(const Ssa& x, int64_t dim, const Size& start, const Size& count, const Size& step) = 0;
  virtual Ssa concatenate(llvm::ArrayRef<Ssa> parts, int64_t dim) = 0;
  virtual Ssa iota(DType dtype, Sizes shape, int64_t dim) = 0;
  /// The size of a dim, as a 0-dim integer.
  virtual Ssa length_of(const Ssa& x, int64_t dim) = 0;
  virtual Ssa reduce(const Ssa& x, const Ints& dims, Combine how) = 0;
  /// As the explicit `index`.
  virtual Ssa gather(const Ssa& x, Ssas indices) = 0;
  /// Along the leading dims, with 1-D indices, and in any order.
  virtual Ssa scatter(const Ssa& x, Ssas indices, const Ssa& rows, Combine how, bool is_unique) = 0;
  /// A uint32[2] that differs from run to run, as far as the compiler can see to that. Absent if the emitter has rows
  /// of its own for the random draws.
  virtual Ssa arbitrary_key() { return {}; }

  // Helpers that are built on the syntax.

  Ssa fresh(DType dtype, Sizes shape) { return {count_++, dtype, to_shape(shape)}; }
  Ssa filled(const Scalar& number, DType dtype, Sizes shape);
  /// As the explicit `_to_copy`.
  virtual Ssa convert(const Ssa& x, DType dtype);

  /// A value for an input that is a tensor or a symbolic number.
  Ssa argument_for(const Value& input);
  /// A number as a 0-dim tensor: float64 for a float, and else int64.
  Ssa number(const Scalar& value);
  /// Sizes as a 1-D tensor.
  Ssa vector_of(Sizes sizes);
  /// Reads the symbols that have no value yet. If `require` is given, it gets each condition on which the values fit
  /// their declarations.
  void bind_symbols(llvm::ArrayRef<Declared> values, Require require = nullptr);

  /// Adds a graph's nodes, and returns its outputs and then the values of its mutations. `inputs` has an entry for
  /// each input, which counts only for a tensor.
  virtual Ssas add_graph(const Graph& graph, llvm::ArrayRef<Ssa> inputs);
  /// Lowers a small graph for the target first, with no checks and no kept ops. It has one output.
  Ssa add_lowered(const Graph& graph, const Target& target, llvm::ArrayRef<Ssa> inputs);
  Ssa value_of(const Tensor& tensor) const { return tensors_.find(tensor.id())->second; }

  /// The ops that the caller has asked to keep whole.
  llvm::DenseSet<const Op*> kept;
  /// The state of the generator in draws.h, as a 0-dim int64. Absent in a function that draws nothing.
  Ssa random_state;

 protected:
  /// What later nodes read as this result of a node.
  virtual Ssa finished(const Tensor& /*result*/, const Ssa& value) { return value; }

  /// The node that the ops being added stand for. Null between nodes.
  const Node* source_ = nullptr;
  /// The sizes that have been computed, by their text. A size that is computed within a region must be forgotten at the
  /// region's end.
  llvm::StringMap<Ssa> sizes_;

 private:
  Ssa computed(const Size& size);
  Ssa by_prims(const Size& size);
  Ssa output_value(const Value& value);
  void add_node(const Node& node);

  const Target& target_;
  llvm::DenseMap<const void*, Ssa> tensors_;
  int64_t count_ = 0;
};

}  // namespace primref::emit
