#include "fusion.h"

#include <llvm/ADT/MapVector.h>

#include <bit>

namespace primref::cuda::compiler {
namespace {

using Kind = Expr::Kind;
using Mode = Group::Mode;
using Tags = IndexAlgebra::Tags;

/// A kernel's dims have the bits below this one, with the outermost as bit 0.
constexpr Tags kInLoop = Tags{1} << 63;

// These caps keep the pass linear in the nodes, and each kernel quick to compile.
constexpr size_t kMostUses = 32;
constexpr size_t kLargestKernel = 400;
constexpr size_t kMostRecomputed = 96;
constexpr size_t kMostStores = 8;

// Costs are in bytes that memory could have moved in the same time.
constexpr double kInstructionCost = 0.035;
constexpr double kLaunchCost = 4e6;

/// A group while it grows.
struct Kernel {
  Group group;
  /// The position of the kernel's root in the order of the run.
  size_t position;
  Ints extents;
  /// The number of an element among all, as an expression of the dims.
  Index element;
  size_t row_dims = 0;
  size_t size = 0;

  int64_t count() const { return count_of(extents); }
  int64_t rows() const { return count() / group.columns; }
};

struct Use {
  Kernel* kernel;
  Position at;
  /// The reduction whose loop reads the value, and how many turns that makes in all.
  const Expr* loop = nullptr;
  double turns = 0;
};
using Uses = std::vector<Use>;

double instructions_of(const Expr& x) {
  static constexpr std::array<std::string_view, 14> kSlow{"div", "div_trunc", "remainder", "pow",  "exp",
                                                          "log", "expm1",     "log1p",     "sqrt", "sin",
                                                          "cos", "tanh",      "erf",       "atan2"};
  if (x.only_moves() || x.is(Kind::constant)) return 0;
  if (x.is_map("div_trunc") && x.operands[1]->is(Kind::constant)) return 2;
  if (x.is(Kind::map)) return llvm::is_contained(kSlow, x.functor) ? 12 : 1;
  return x.is(Kind::gather) ? 3 : 1;
}

/// What it takes to compute one element of a value from those that are stored.
struct Recomputation {
  explicit Recomputation(const Expr& x) {
    llvm::SetVector<const Expr*> seen;
    seen.insert(&x);
    for (size_t next = 0; next < seen.size() && next <= kMostRecomputed; ++next) {
      const Expr& part = *seen[next];
      if (part.home || part.is_reduction()) {
        instructions += 2;
        ends_reduction = ends_reduction || (!part.home && part.count() == x.count());
        bytes += static_cast<double>(size_of(part.dtype)) * std::min(1.0, 1.0 * part.count() / x.count());
        continue;
      }
      instructions += instructions_of(part);
      seen.insert(part.operands.begin(), part.operands.end());
    }
    is_too_long = seen.size() > kMostRecomputed;
  }

  double instructions = 0;
  double bytes = 0;
  bool is_too_long;
  /// The value is computed from a reduction of the same size. If the value is read twice, either the value or the
  /// reduction has to be stored anyway.
  bool ends_reduction = false;
};

class Fuser {
 public:
  explicit Fuser(ExprGraph& graph) : graph_(graph) {}

  llvm::DenseMap<const Expr*, Group> run(llvm::ArrayRef<Expr*> ordered) {
    for (size_t position = ordered.size(); position-- > 0;) visit(*ordered[position], position);
    llvm::DenseMap<const Expr*, Group> groups;
    for (Kernel& kernel : kernels_) groups.try_emplace(kernel.group.root(), std::move(kernel.group));
    return groups;
  }

 private:
  void visit(Expr& x, size_t position) {
    if (x.is(Kind::call) || x.is(Kind::held) || x.is(Kind::assembly)) {
      for (const Expr* operand : x.operands) first_outside_read_[operand] = position;
      return;
    }
    const Uses uses = std::move(uses_[&x]);
    uses_.erase(&x);
    if (!x.home && !x.is(Kind::check) && is_inlined(x, uses)) {
      for (const Use& use : uses) compute(x, use);
      return;
    }
    if (!x.is(Kind::check)) graph_.stored(&x);
    if (!is_stored_by_first_reader(x, uses)) start_kernel(x, position);
  }

  Tags tags_of(const Uses& uses) const {
    Tags tags = 0;
    for (const Use& use : uses) tags |= algebra_.tags(use.at);
    return tags;
  }

  /// How often the use has its element computed.
  double reads_of(const Use& use) const {
    const Kernel& kernel = *use.kernel;
    const Tags tags = algebra_.tags(use.at);
    const bool is_per_row = kernel.group.mode == Mode::rows && tags >> kernel.row_dims == 0;
    const double reads =
        use.loop != nullptr ? use.turns : static_cast<double>(is_per_row ? kernel.rows() : kernel.count());
    // A thread takes several neighbours along the innermost dim, and computes once what they have in common.
    const bool is_shared_by_lanes =
        kernel.group.mode != Mode::rows && !kernel.extents.empty() && (tags >> (kernel.extents.size() - 1) & 1) == 0;
    return is_shared_by_lanes ? reads / 4 : reads;
  }

  /// How often each element is computed, and by how many kernels. A kernel keeps a row from one loop to the next.
  std::pair<double, int> repeats_of(const Expr& x, const Uses& uses) const {
    llvm::SmallMapVector<std::pair<const Kernel*, const Expr*>, double, 4> by_loop;
    for (const Use& use : uses) by_loop[{use.kernel, use.loop}] += reads_of(use);
    llvm::SmallMapVector<const Kernel*, double, 4> by_kernel;
    for (const auto& [loop, reads] : by_loop) {
      if (reads > 0) by_kernel[loop.first] = std::max(by_kernel[loop.first], reads);
    }
    double all = 0;
    for (const auto& [kernel, reads] : by_kernel) all += reads;
    return {all / static_cast<double>(x.count()), by_kernel.size()};
  }

  static bool is_in_one_kernel(const Uses& uses) {
    return !uses.empty() && llvm::all_of(uses, [&](const Use& use) { return use.kernel == uses[0].kernel; });
  }

  /// Switches the kernel to `Mode::rows`, if x has one element for each row and the kernel allows the switch.
  bool joins_rows(const Expr& x, const Uses& uses) {
    if (!is_in_one_kernel(uses)) return false;
    Kernel& kernel = *uses[0].kernel;
    const Tags tags = tags_of(uses);
    const size_t dims = kernel.group.mode == Mode::rows ? kernel.row_dims : std::bit_width(tags);
    if (kernel.group.mode == Mode::serial || (tags & kInLoop) != 0 || tags >> dims != 0) return false;
    const int64_t rows = count_of(llvm::ArrayRef<int64_t>(kernel.extents).take_front(dims));
    const int64_t columns = kernel.count() / rows;
    const bool leaves_gpu_idle = rows < 256 && columns > 32768;
    if (rows * std::ssize(uses) > x.count() || leaves_gpu_idle) return false;
    kernel.group.mode = Mode::rows;
    kernel.group.columns = columns;
    kernel.row_dims = dims;
    return true;
  }

  /// A reduction is never computed twice, nor within the loop of another.
  bool joins_as_reduction(const Expr& x, const Uses& uses) {
    if (x.is_along_rows) return joins_rows(x, uses);
    if (!is_in_one_kernel(uses) || (tags_of(uses) & kInLoop) != 0) return false;
    Kernel& kernel = *uses[0].kernel;
    if (kernel.group.mode == Mode::rows || kernel.count() * std::ssize(uses) > x.count()) return false;
    kernel.group.mode = Mode::serial;
    return true;
  }

  static Kernel& first_reader(const Uses& uses) {
    const auto is_earlier = [](const Use& a, const Use& b) { return a.kernel->position < b.kernel->position; };
    return *std::min_element(uses.begin(), uses.end(), is_earlier)->kernel;
  }

  static bool have_room(const Uses& uses) {
    return uses.size() <= kMostUses &&
           llvm::all_of(uses, [](const Use& use) { return use.kernel->size < kLargestKernel; });
  }

  bool is_inlined(const Expr& x, const Uses& uses) {
    if (x.only_moves() || x.is(Kind::constant) || x.is(Kind::iota)) return true;
    if (!have_room(uses)) return false;
    if (x.is_reduction()) return joins_as_reduction(x, uses);
    const auto [repeats, kernels] = repeats_of(x, uses);
    if (repeats < 1.5 && kernels <= 1) return true;
    if (x.follows_rows && joins_rows(x, uses)) return true;
    // If anything is stored, it should be the narrower value.
    if (x.is(Kind::convert) && size_of(x.dtype) > size_of(x.operands[0]->dtype)) return true;
    const Recomputation again(x);
    const double to_repeat = (repeats - 1) * again.instructions * kInstructionCost + (kernels - 1) * again.bytes;
    // Storing a comparison spares no load, since the kernels read its operands too.
    const int64_t element = size_of(x.dtype == DType::boolean ? x.operands[0]->dtype : x.dtype);
    const bool needs_launch = kernels == 1 || first_reader(uses).count() != x.count();
    const double to_store = static_cast<double>(element * (1 + kernels)) +
                            (needs_launch ? kLaunchCost / static_cast<double>(x.count()) : 0);
    return !again.is_too_long && !again.ends_reduction && to_repeat < to_store;
  }

  bool is_stored_by_first_reader(Expr& x, const Uses& uses) {
    if (uses.empty()) return false;
    Kernel& kernel = first_reader(uses);
    const auto outside = first_outside_read_.find(&x);
    if ((outside != first_outside_read_.end() && outside->second < kernel.position) ||
        kernel.group.root()->is_visible || kernel.group.stores.size() == kMostStores || x.is(Kind::run_start))
      return false;
    Uses own;
    llvm::copy_if(uses, std::back_inserter(own), [&](const Use& use) { return use.kernel == &kernel; });
    const auto visits = [&](int64_t columns) {
      const Index wanted = algebra_.quotient(kernel.element, columns);
      return x.count() * columns == kernel.count() && llvm::any_of(own, [&](const Use& use) {
               return use.loop == nullptr && algebra_.offset_of(use.at, walking_strides(x)) == wanted;
             });
    };
    if (!have_room(own) || kernel.count() % x.count() != 0 || !visits(kernel.count() / x.count())) return false;
    const bool is_per_row = x.count() < kernel.count();
    const bool joins = x.is_reduction() ? joins_as_reduction(x, own)
                       : is_per_row     ? x.follows_rows && joins_rows(x, own)
                                        : repeats_of(x, own).first < 1.5;
    if (!joins || (is_per_row && kernel.rows() != x.count())) return false;
    kernel.group.stores.push_back({&x, is_per_row});
    for (const Use& use : own) compute(x, use);
    return true;
  }

  void start_kernel(Expr& root, size_t position) {
    Kernel& kernel = kernels_.emplace_back(Kernel{{.stores = {{&root, false}}}, position});
    const Ints strides = walking_strides(root);
    Ints order = iota(root.rank());
    llvm::stable_sort(order, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
    Use whole{&kernel, Position(root.rank())};
    for (const int64_t dim : order) {
      if (root.shape[dim] == 1) continue;
      whole.at[dim] = algebra_.variable(root.shape[dim], Tags{1} << kernel.extents.size());
      kernel.extents.push_back(root.shape[dim]);
    }
    kernel.element = algebra_.offset_of(whole.at, strides);
    if (root.is_reduction()) joins_as_reduction(root, {whole});
    compute(root, whole);
  }

  void read(const Expr* x, Use use) {
    if (x->is(Kind::held) || x->is(Kind::assembly)) return;
    if ((algebra_.tags(use.at) & kInLoop) == 0) use.loop = nullptr;
    Uses& uses = uses_[x];
    const auto is_equal = [&](const Use& other) { return other.kernel == use.kernel && other.at == use.at; };
    if (llvm::none_of(llvm::ArrayRef<Use>(uses).take_back(kMostUses), is_equal)) uses.push_back(std::move(use));
  }

  /// Makes x a member of the use's kernel, which then reads x's operands.
  void compute(const Expr& x, const Use& use) {
    use.kernel->group.members.insert(&x);
    if (!x.only_moves() && !x.is(Kind::constant)) ++use.kernel->size;
    const auto read_at = [&](size_t operand, Position at) {
      read(x.operands[operand], {use.kernel, std::move(at), use.loop, use.turns});
    };
    if (x.only_moves()) return read_at(0, position_in_operand(x, use.at, algebra_));
    if (x.is_reduction()) {
      const Expr& terms = *x.operands[0];
      const bool is_ranged = x.is(Kind::ranged);
      Position at = use.at;
      if (is_ranged) {
        for (const size_t bound : {2, 3}) read_at(bound, {at[0]});
        at[0] = algebra_.variable(terms.shape[0], kInLoop | algebra_.tags(at[0]));
      } else {
        at.push_back(algebra_.variable(terms.shape.back(), kInLoop));
      }
      const double share = std::min(1.0, 1.0 * use.kernel->rows() / x.count());
      return read(&terms, {use.kernel, std::move(at), &x, x.is_rare ? 0 : share * terms.count()});
    }
    if (x.is(Kind::gather)) {
      const Position in_block(use.at.begin(), use.at.begin() + x.operands[1]->rank());
      Position in_table;
      for (size_t i = 1; i < x.operands.size(); ++i) {
        read_at(i, in_block);
        in_table.push_back(algebra_.variable(x.operands[0]->shape[i - 1], algebra_.tags(in_block)));
      }
      llvm::append_range(in_table, llvm::drop_begin(use.at, in_block.size()));
      return read_at(0, std::move(in_table));
    }
    for (size_t i = 0; i < x.operands.size() && !x.is(Kind::run_start); ++i)
      read_at(i, x.is(Kind::cat) ? position_in_part(x, i, use.at, algebra_) : use.at);
  }

  ExprGraph& graph_;
  IndexAlgebra algebra_;
  std::deque<Kernel> kernels_;
  llvm::DenseMap<const Expr*, Uses> uses_;
  /// The first step other than a generated kernel that needs each value to be in its home.
  llvm::DenseMap<const Expr*, size_t> first_outside_read_;
};

}  // namespace

Ints walking_strides(const Expr& x) {
  return strides_without_gaps(x.shape, x.home ? x.home->strides : x.natural_strides);
}

llvm::DenseMap<const Expr*, Group> fuse(ExprGraph& graph, llvm::ArrayRef<Expr*> ordered) {
  return Fuser(graph).run(ordered);
}

}  // namespace primref::cuda::compiler
