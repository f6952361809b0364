// Calls whose intermediate results nothing else reads, so that a backend can run them on a few rows at a time.
#pragma once

#include <primref/graph/op.h>

namespace primref {

struct Fusion {
  bool is_on = true;
  /// About how large the widest value of a block is. Chains whose values are hardly larger are not worth forming.
  int64_t block_bytes = 128 << 10;
};

/// The leading dims of each value count as one dim of *rows*, and a row of a step's result needs only the same row of
/// its operands. A *block* is some rows of a value, as a tensor whose first dim counts them.
struct Chain {
  enum class Kind : uint8_t {
    elementwise,
    reduction,  ///< Within a row.
    product,    ///< Of the rows with the second argument: a matrix, or a batch of them that share the rows evenly.
    scatter,    ///< Of the rows into the first argument. The operands are the values, and then the indices.
    other,
  };

  static int64_t bytes_of(const Ints& row_shape, DType dtype);

  /// An argument that is read row by row.
  struct Operand {
    size_t argument;
    /// The position within the argument, if the argument is a list.
    std::optional<size_t> item;
    Ints row_shape;
    /// The step that computes the operand, if the operand comes from within the chain.
    std::optional<size_t> step;
    /// Otherwise the tensor to read. Its last dims are `row_shape`, and its leading dims have a position for each row.
    Tensor tensor;
    /// For the indices of a gather or a scatter: which dim of the first argument they point into.
    std::optional<int64_t> indexed_dim;
  };

  struct Step {
    Kind kind;
    const Op* op;
    /// The arguments for a call on blocks, once each operand's block has been substituted.
    Args args;
    llvm::SmallVector<Operand, 2> operands;
    DType dtype;
    Ints row_shape;

    int64_t row_bytes() const { return bytes_of(row_shape, dtype); }
  };

  int64_t rows = 0;
  /// Between consecutive multiples of this many rows, the rows of every tensor are evenly spaced, and a product uses a
  /// single matrix.
  int64_t period = 0;
  /// In the order in which they run.
  std::vector<Step> steps;
  /// The tensor that the last step fills. For a scatter, this is the scatter's first argument.
  Tensor result;
};

}  // namespace primref
