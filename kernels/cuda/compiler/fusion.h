// Decides which values are stored, and which kernel computes each of the others.
//
//     h = x + y                     one kernel, with a few threads to each row:
//     m = sum(h * h, -1)              stores h, which a later kernel reads too
//     n = h * rsqrt(m)                keeps m in a register
//     z = mm(n, w) + h                stores n
//
// One pass from the last expression to the first finds, for each, the kernels that read it and at which positions.
// It joins them if computing it there costs less than storing it. Otherwise it is stored: by the first kernel that
// reads it, if that visits each of its elements once, or else by a kernel of its own.
#pragma once

#include <llvm/ADT/SetVector.h>

#include "expr_graph.h"

namespace primref::cuda::compiler {

/// The work of one generated kernel. It visits each element of its root, in the order of the root's memory.
struct Group {
  enum class Mode : uint8_t {
    elementwise,
    serial,  ///< Each thread does the reductions for its own elements.
    rows,    ///< Several threads share a row of `columns` elements, and the reductions that belong to the row.
  };
  struct Store {
    Expr* value;
    /// The value has an element for each row, and not for each element of the root.
    bool is_per_row;
  };

  Expr* root() const { return stores.front().value; }

  /// The root comes first.
  std::vector<Store> stores;
  /// The expressions that the kernel computes. The kernel loads any other value from the value's home.
  llvm::SetVector<const Expr*> members;
  Mode mode = Mode::elementwise;
  int64_t columns = 1;
};

/// The strides without gaps in whose order a kernel walks a value that it stores or checks.
Ints walking_strides(const Expr& x);

/// The groups, by their roots. Each value that has to be stored gets a home.
llvm::DenseMap<const Expr*, Group> fuse(ExprGraph& graph, llvm::ArrayRef<Expr*> ordered);

}  // namespace primref::cuda::compiler
