// Random tensors and arguments for one case.
#pragma once

#include <primref/conform/generate.h>
#include <primref/core/elements.h>

namespace primref {

class Draw {
 public:
  Draw(const GeneratorOptions& options, uint64_t number);

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(next() % (high - low + 1)); }
  bool chance(double probability) { return uniform() < probability; }
  template <class T>
  T one_of(std::initializer_list<T> items) {
    return items.begin()[between(0, std::ssize(items) - 1)];
  }
  /// Whether to get this detail wrong. Most cases get none wrong.
  bool slips() { return is_sloppy_ && chance(0.2); }
  Ints permutation(int64_t count);

  /// Mostly tiny. In some cases, one or two lie around a vector's width or a size at which threads start.
  int64_t size();
  int64_t small_size();
  Ints shape(int64_t least = 0, int64_t most = 3);
  /// The shape, unless it slips.
  Ints near(Ints shape);
  /// A shape that broadcasts to the given one.
  Ints narrower(const Ints& shape);
  int64_t dim(int64_t rank);

  DType dtype(Category lowest = Category::boolean, Category highest = Category::complex);
  /// The same, unless it slips.
  DType like(DType same) { return slips() ? dtype() : same; }
  /// No extreme values from here on.
  void tame() { has_extremes_ = false; }
  Scalar number(DType dtype);

  Tensor tensor(const Ints& shape, DType dtype);
  /// One that can be written, so no element repeats.
  Tensor target(const Ints& shape, DType dtype);
  Tensor mask(const Ints& shape);
  /// Positions in a dim of `extent`, in a dtype that the op takes.
  Tensor index(const Ints& shape, int64_t extent, const IndexArgument& takes);
  /// A tensor in any of the layouts that views give.
  Tensor filled(const Ints& shape, DType dtype, bool may_repeat, llvm::function_ref<Scalar()> element);

 private:
  uint64_t next();
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  Scalar element(DType dtype);
  double real(DType dtype);

  const GeneratorOptions& options_;
  uint64_t state_;
  bool is_sloppy_;
  bool has_extremes_;
  bool has_fractions_;
  bool has_layouts_;
  /// The long sizes that are still to be used.
  Ints long_sizes_;
  bool is_large_ = false;
};

/// Draws an op's leading arguments. It is given no `out` form.
using DrawArguments = Args (*)(Draw&, const Op&);

// Null for an op of another family.
DrawArguments indexing_arguments(std::string_view family);
DrawArguments prim_arguments(const Op& op);
Invocation draw_subscript(Draw& d, bool writes);

/// The shape of the call's first result, if the reference takes the call.
std::optional<Ints> shape_of_result(const Invocation& call);

inline Ints sizes_of(const Tensor& tensor) { return concrete(tensor.shape()); }

}  // namespace primref
