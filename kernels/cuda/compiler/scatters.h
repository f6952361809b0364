// A scatter as a gather. Its entries are sorted by their targets, so that each target has a *run* of them, and a
// target's new value is a reduction over its run:
//
//     out = index_put(base, [target], x[source] * w, accumulate)
//
//     order = argsort(target)             one sort for all who use `target`
//     s, v  = source[order], w[order]     narrow values are put into that order once
//     out[t] = base[t] + sum(x[s[j]] * v[j] for j in run(t))
//
// That needs no atomics, so it repeats bit for bit, and it fuses with what comes before and after like any reduction.
// A long run would keep its threads busy long after the others. So each aligned chunk of 64 entries that lies within
// one run is reduced beforehand, and so is each chunk of 64 such chunks.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "expr_graph.h"

namespace primref::cuda::compiler {

/// `base[indices] = functor(base[indices], values)`, with the indices along the leading dims.
struct Scatter {
  Expr* base;
  std::vector<Expr*> indices;
  Expr* values;
  /// Empty if the last write wins.
  std::string_view functor;

  /// Leaves out each last index that only counts along its dim, so that whole rows move.
  void widen_rows(ExprGraph& graph);
  int64_t entries() const { return indices[0]->count(); }
  int64_t targets() const { return count_of(llvm::ArrayRef<int64_t>(base->shape).take_front(indices.size())); }
};

class SortedScatters {
 public:
  explicit SortedScatters(ExprGraph& graph) : graph_(graph) {}

  /// False where a pass over all targets would cost far more than the entries do.
  static bool suits(const Scatter& scatter);
  Expr* result_of(const Scatter& scatter);
  /// Where an order only serves to permute one list of indices, the sort carries that list in its place.
  void carry_payloads(const llvm::DenseMap<const Expr*, std::vector<Expr*>>& readers);

 private:
  struct Sort {
    /// The index that was sorted, before negatives were wrapped.
    Expr* source;
    int64_t targets;
    Expr* payload;
    Expr* keys;
    Expr* order;
    llvm::DenseMap<const Expr*, Expr*> permuted{0};
  };

  Sort& sort_of(Expr* index, int64_t targets);
  /// `x[order]`, with the gather moved as close to x's own operands as it goes.
  Expr* permuted(Sort& sort, Expr* x, int depth);
  Expr* permuted_parts(Sort& sort, Expr* x, int depth);
  Expr* permuted_index(Sort& sort, Expr* index, int64_t size, int depth);
  Expr* totals(Sort& sort, std::string_view functor, Expr* values, Expr* begin, Expr* end, int64_t unit);

  ExprGraph& graph_;
  std::deque<Sort> sorts_;
};

}  // namespace primref::cuda::compiler
