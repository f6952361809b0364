// Makes and owns expressions. Equal ones are one object, and each is simplified as it is made.
#pragma once

#include <deque>

#include "expr.h"

namespace primref::cuda::compiler {

/// A value that lies in memory: `base` has a home, and `window` is within it.
struct Placed {
  Expr* base;
  Window window;
};

class ExprGraph {
 public:
  Expr* input(size_t position, const Tensor& layout, int64_t alignment);
  Expr* constant(const Scalar& value, DType dtype, const Ints& shape);
  /// A constant's value in another shape.
  Expr* constant_like(const Expr& model, const Ints& shape);
  Expr* iota(int64_t count, DType dtype);

  Expr* view(Expr* x, const Ints& shape, std::vector<ViewDim> dims);
  Expr* reshape(Expr* x, const Ints& shape);
  Expr* permute(Expr* x, const Ints& order);
  /// Dim `d` of x becomes dim `places[d]` of `shape`, or is repeated along it if its size is 1.
  Expr* broadcast(Expr* x, const Ints& shape, const Ints& places);
  Expr* slice(Expr* x, int64_t dim, int64_t start, int64_t count, int64_t step = 1);
  /// Only the first position of the dim, if all its positions are known to be equal.
  Expr* without_repeats(Expr* x, int64_t dim);
  /// Applies x's chain of views and reshapes to another base of the same shape.
  Expr* with_base(Expr* x, Expr* base);
  Expr* cat(const std::vector<Expr*>& parts, int64_t dim);
  Expr* gather(Expr* table, const std::vector<Expr*>& indices);
  /// The same bytes as another dtype.
  Expr* reinterpret(Expr* x, DType dtype, const Ints& shape);

  /// The result has the last operand's dtype, unless one is given.
  Expr* map(std::string_view functor, std::vector<Expr*> operands, std::optional<DType> dtype = std::nullopt);
  /// The second operand is a number.
  Expr* map_number(std::string_view functor, Expr* x, int64_t number, std::optional<DType> dtype = std::nullopt);
  Expr* convert(Expr* x, DType dtype);

  /// Gives x a home in a new buffer, in its natural layout, unless it has one. A view gives a stored copy.
  Expr* stored(Expr* x);
  /// A copy that is equal to no other expression.
  Expr* copy_to(Expr* x, Window home);
  Window new_window(DType dtype, const Ints& shape, const Ints& strides, Buffer::Kind kind = Buffer::Kind::arena);
  /// Finds or puts x in memory. The window has `strides`, unless x lies in a window that `also_suits` accepts.
  Placed place(Expr* x, const Ints& strides, llvm::function_ref<bool(const Window&)> also_suits = {});
  Placed place_anyhow(Expr* x);
  /// Adds the call and returns its results. `call` must have its results' windows, and gets its operands' windows from
  /// `operands`.
  std::vector<Expr*> call(ExternalCall call, llvm::ArrayRef<Placed> operands);

  /// Adds the expression without simplifying it, or returns an equal expression that exists.
  Expr* add(Expr x);
  size_t size() const { return exprs_.size(); }
  /// The last call that draws random numbers, which depends on all others. Null if there is none.
  Expr* latest_draw() const { return latest_draw_; }

 private:
  Expr* add_distinct(Expr x);
  Expr* shared_copy(Expr* x, const Ints& strides);

  std::deque<Expr> exprs_;
  std::deque<Buffer> buffers_;
  std::map<std::pair<std::string_view, std::vector<int64_t>>, Expr*> known_;
  std::map<std::pair<size_t, std::vector<int64_t>>, Expr*> copies_;
  Expr* latest_draw_ = nullptr;
};

/// The number that every element of a constant holds.
Scalar value_of(const Expr& constant);
bool is_constant(const Expr& x, double number);

}  // namespace primref::cuda::compiler
