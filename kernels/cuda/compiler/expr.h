// The compiler's form of a graph. A value is an *expression* that says how to compute any one of its elements, so
// fusing two values is substituting one into the other. Only a value that has a *home* is ever written to memory.
#pragma once

#include <primref/graph/builder.h>
#include <primref/graph/graph.h>

#include "../libraries/libraries.h"
#include "index.h"

namespace primref::cuda::compiler {

int64_t count_of(llvm::ArrayRef<int64_t> shape);
/// Strides without gaps, with the dims nested as `model` nests them. By default that is row-major order.
Ints strides_without_gaps(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> model = {});
/// Whether the strides are equal wherever a size is above 1.
bool same_strides(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> a, llvm::ArrayRef<int64_t> b);

inline constexpr int64_t kWidestAccess = 16;

struct Buffer {
  enum class Kind : uint8_t {
    input,
    output,
    arena,
    loose,  ///< It is allocated by itself, so that a call can exchange it for memory of its own.
  };

  Kind kind;
  int64_t bytes;
  /// Among the graph's inputs or outputs.
  size_t position = 0;
  int64_t alignment = kWidestAccess;
  /// Set where an update happens in place. This buffer is then an alias of `merged_into`.
  Buffer* merged_into = nullptr;

  Buffer* resolved() { return merged_into != nullptr ? merged_into->resolved() : this; }
};

/// Where a value's elements lie in a buffer. Strides and the offset are in elements.
struct Window {
  Buffer* buffer;
  DType dtype;
  Ints shape;
  Ints strides;
  int64_t offset = 0;

  int64_t alignment() const;
  /// A tensor with this layout on a storage. Without one, it has no data.
  Tensor on(Storage storage = {}) const;
};

/// Work for which no kernel is generated.
struct ExternalCall {
  std::string name;
  std::vector<Window> results;
  std::vector<Window> operands;
  /// Asks a library for the work, with the results and then the operands as its tensors. The function may be null, and
  /// gives null if the library declines.
  std::function<std::shared_ptr<const LibraryCall>(Libraries&, int64_t alignment)> prepare;
  /// Otherwise the backend's ordinary kernels compute the results from the operands, in any layout.
  std::function<Tensors(Builder&, const Tensors&)> compute;
  bool is_random = false;
  /// The call updates its first operand in place. That operand is a copy that nothing else reads, and is also the
  /// result.
  bool updates = false;
};

/// For each dim of a view's operand: the position in it is `start + step * position[source]` of the view.
struct ViewDim {
  std::optional<int64_t> source;
  int64_t step = 1;
  int64_t start = 0;
};

struct Expr {
  enum class Kind : uint8_t {
    held,      ///< Its home holds it already: an input, a call's result, or the bytes of its operand.
    constant,  ///< Every element has `bits`.
    iota,      ///< 0, 1, 2...
    view,
    reshape,
    map,        ///< `functor` of the operands' elements at the same position.
    convert,    ///< To its dtype, which may be the operand's. Then it is a copy.
    gather,     ///< The first operand at the positions that the others hold, along its leading dims.
    cat,        ///< Along `dim`.
    assembly,   ///< A cat whose operands have their homes within its own.
    reduce,     ///< `functor` over the first operand's last dim, starting from the second operand.
    ranged,     ///< The same over rows `[begin[i], end[i])` of the first operand, which are the third and the fourth.
    run_start,  ///< For each key, the first position in the sorted operand that has no smaller one.
    check,      ///< Raises the alarm if an element of its operand is false. It has no value.
    call,       ///< It has no value either. Its results are held.
  };

  Kind kind;
  DType dtype;
  Ints shape;
  std::vector<Expr*> operands;

  /// A function of <primref/functors/functors.h>.
  std::string_view functor;
  std::array<uint64_t, 2> bits{};
  std::vector<ViewDim> view;
  int64_t dim = 0;
  /// For a reduction: the terms are adjacent in memory, so adjacent threads should share a row.
  bool is_along_rows = false;
  /// For a ranged reduction: the aligned chunks within a range are left out, since they have been reduced beforehand.
  bool skips_chunks = false;
  /// For a ranged reduction: most of its ranges are empty.
  bool is_rare = false;
  /// For a ranged reduction: sorted keys that are equal throughout each range, so that one load does for all entries.
  const Expr* keys = nullptr;
  std::shared_ptr<ExternalCall> call;
  /// For the result of a library's product: its two factors, and its bias if it has one.
  std::vector<Expr*> product_of;
  /// For the result of a convolution whose operands are float32 copies of halves: its node, and those halves.
  struct {
    const Node* node = nullptr;
    Expr* input = nullptr;
    Expr* weight = nullptr;
  } widened_convolution;

  /// Rising in the order of creation.
  size_t id = 0;
  /// The strides in whose order a walk over the value reads the operands in memory order. A broadcast dim has stride 0.
  Ints natural_strides;
  /// The value is computed from a reduction along rows, and has one element for each row.
  bool follows_rows = false;
  /// Several nodes of the source graph read the value.
  bool is_shared = false;
  std::optional<Window> home;
  /// The value's home is the caller's memory, which a refused run must not write.
  bool is_visible = false;

  int64_t rank() const { return std::ssize(shape); }
  int64_t count() const { return count_of(shape); }
  int64_t bytes() const { return count() * size_of(dtype); }
  bool is(Kind other) const { return kind == other; }
  bool only_moves() const { return is(Kind::view) || is(Kind::reshape); }
  bool is_reduction() const { return is(Kind::reduce) || is(Kind::ranged); }
  /// Whether its value is known not to depend on the position in a dim.
  bool repeats_along(int64_t axis) const { return shape[axis] == 1 || natural_strides[axis] == 0; }
  bool is_map(std::string_view name) const { return is(Kind::map) && functor == name; }
};

/// The value at the bottom of x's chain of views and reshapes.
Expr* base_of(Expr* x);
/// For a view or a reshape: the position in its operand.
Position position_in_operand(const Expr& x, const Position& at, IndexAlgebra& algebra);
/// For a cat: the position in one part. If `at` lies in another part, the result is an arbitrary position within this
/// part.
Position position_in_part(const Expr& x, size_t part, const Position& at, IndexAlgebra& algebra);
/// The window of `x`, a view of `base`, if `base` lies at `home`. Nothing if strides cannot express the view.
std::optional<Window> window_of(const Expr& x, const Expr& base, const Window& home);

}  // namespace primref::cuda::compiler
