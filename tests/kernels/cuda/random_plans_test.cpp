// Seeded random programs give exactly the reference's values when they run by a plan.
#include <primref/meta/dims.h>

#include "planned_runs.h"

namespace primref::cuda {
namespace {

using enum DType;

/// Draws views, joins, reductions, gathers, scatters and writes over values of any shapes. Each value holds whole
/// numbers in [-3, 3].
class RandomProgram {
 public:
  RandomProgram(std::mt19937& random, In inputs, bool has_masks)
      : random_(random), values_(inputs.begin(), inputs.end() - 1), ids_(inputs.back()), has_masks_(has_masks) {}

  std::vector<Array> outputs() {
    for (size_t count = 3 + below(10); count > 0; --count) {
      const Array made = has_masks_ && count % 4 == 0 ? through_mask(pick()) : step(pick());
      if (made.value().numel().value() <= 40'000 && made.value().rank() <= 5) values_.push_back(made);
    }
    std::vector<Array> chosen{values_.back()};
    for (size_t more = below(3); more > 0; --more) chosen.push_back(pick());
    return chosen;
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Array pick() { return values_[below(3) == 0 ? below(std::ssize(values_)) : values_.size() - 1]; }
  static int64_t size(const Array& x, int64_t dim) { return x.value().size(dim).value(); }
  static int64_t count(const Array& x) { return x.value().numel().value(); }
  /// Unlike a clamp, a remainder shows a lost term in a sum of any size.
  static Array small(const Array& x) { return x.call("remainder.Scalar", {7}).call("sub.Scalar", {3}); }
  static Array wide(const Array& x) { return x.call("to.dtype", {x.dtype() == int32 ? int32 : float32}); }

  /// Another value, stretched or cut to this shape.
  Array fitted(const Shape& shape, DType dtype) {
    Shape own = shape;
    for (Size& length : own) length = below(4) == 0 ? 1 : length;
    const int64_t wanted = product(own).value();
    const Array flat = pick().call("reshape", {Ints{-1}});
    const Array enough = count(flat) >= wanted ? flat : flat.call("repeat", {Ints{wanted / count(flat) + 1}});
    return enough.call("narrow", {0, below(2) * (count(enough) - wanted), wanted})
        .call("reshape", {own})
        .call("to.dtype", {dtype})
        .call("expand", {shape});
  }

  /// Positions below `size`, of which one is hot.
  Array positions(int64_t how_many, int64_t size) {
    const Array drawn = ids_.call("narrow", {0, below(2) * 3, std::min<int64_t>(how_many, count(ids_) - 3)});
    return drawn.call("remainder.Scalar", {size}).call("to.dtype", {below(2) == 0 ? int32 : int64});
  }

  Array reshaped(const Array& x) {
    Ints shape;
    for (int64_t rest = count(x); rest > 1; rest /= shape.back()) {
      int64_t factor = shape.size() == 3 ? rest : std::min(rest, 1 + below(24));
      while (rest % factor != 0) ++factor;
      shape.push_back(factor);
    }
    return x.call("reshape", {shape});
  }

  Array scattered(const Array& x, int64_t dim) {
    const Array at = positions(1 + below(std::max<int64_t>(20'000 * size(x, dim) / count(x), 1)), size(x, dim));
    const Shape shape = with_size(x.shape(), dim, count(at));
    const Array rows = fitted(shape, x.dtype());
    const Array each = at.call("to.dtype", {int64})
                           .call("view", {with_size(Shape(shape.size(), 1), dim, count(at))})
                           .call("expand", {shape});
    switch (below(4)) {
      case 0:
        return x.call("index_copy", {dim, at.call("to.dtype", {int64}), rows});
      case 1:
        return x.call("scatter_reduce.two", {dim, each, rows, below(2) == 0 ? "amax" : "amin", below(2) == 0});
      case 2:
        return small(wide(x).call(
            "scatter_add",
            {dim, below(2) == 0 ? each : wide(rows).call("to.dtype", {int64}).call("remainder.Scalar", {size(x, dim)}),
             wide(rows)}));
      default:
        return small(wide(x).call("index_add", {dim, at, wide(rows)}));
    }
  }

  /// Writes to a value that has its memory to itself, or to an input.
  Array written(const Array& x, int64_t dim) {
    if (is_expanded(x.value())) return x;
    const int64_t start = below(size(x, dim));
    if (below(2) == 0) {
      const Array at = positions(1 + below(5), size(x, dim)).call("to.dtype", {int64});
      return x.call("index_copy_", {dim, at, fitted(with_size(x.shape(), dim, count(at)), x.dtype()).call("clone")});
    }
    const Array part = x.call("narrow", {dim, start, 1 + below(size(x, dim) - start)});
    part.call("copy_", {fitted(part.shape(), x.dtype()).call("neg")});
    return x;
  }

  /// On the way there is a value whose size depends on data.
  Array through_mask(const Array& x) {
    const Array flat = wide(x).call("reshape", {Ints{-1}});
    const Array chosen = flat.index(In{flat.call("gt.Scalar", {0})});
    return small(
        wide(x).call("add.Tensor", {chosen.call("mul.Scalar", {2}).call("sum").call("to.dtype", {flat.dtype()})}));
  }

  Array step(const Array& x) {
    const int64_t rank = x.value().rank();
    if (rank == 0) return x.call("expand", {Ints{1 + below(9), 8}});
    const int64_t dim = below(rank);
    const int64_t other = below(rank);
    const auto some_dims = [&] { return dim == other ? Ints{dim} : Ints{dim, other}; };
    switch (below(18)) {
      case 0:
        return reshaped(x);
      case 1:
        return x.call("transpose.int", {dim, other});
      case 2:
        return x.call("slice.Tensor", {dim, below(2) * size(x, dim) / 2, size(x, dim), 1 + below(2)});
      case 3:
        return dim == other ? x.call("flip", {Ints{dim}}) : x.call("diagonal", {0, dim, other});
      case 4:
        return x.call("maximum", {fitted(x.shape(), x.dtype())}).call("neg");
      case 5:
        return small(x.call("mul.Tensor", {fitted(x.shape(), x.dtype())}));
      case 6:
        return x.call("to.dtype", {std::array{float32, bfloat16, int32, int8, float64}[below(5)]});
      case 7:
        return small(wide(x).call("sum.dim_IntList", {some_dims(), below(2) == 0}));
      case 8:
        return small(wide(x).call("sub.Tensor", {wide(x).call("sum.dim_IntList", {some_dims(), true})}));
      case 9:
        return small(x.call("add.Tensor", {x.call("amax", {Ints{-1}, true})})
                         .call("sub.Tensor", {x.call("amin", {Ints{dim}, true})}));
      case 10: {
        Tensors parts{x.value()};
        for (int64_t more = 1 + below(2) * below(5); more > 0; --more)
          parts.insert(parts.begin() + below(2),
                       fitted(with_size(x.shape(), dim, below(2) == 0 ? 4 : 1 + below(9)), x.dtype()).value());
        return x.call("new_zeros", {Ints{}}).call("add.Tensor", {x.builder()("cat", {parts, dim})});
      }
      case 11:
        return x.call("index_select", {dim, positions(1 + below(40), size(x, dim))});
      case 12:
      case 13:
        return scattered(x, dim);
      case 14:
        return written(x, dim);
      case 15:
        return small(
            wide(x).call("matmul", {fitted({size(x, rank - 1), std::array{1, 3, 24}[below(3)]}, wide(x).dtype())}));
      case 16:
        return below(2) == 0 ? small(wide(x).call("cumsum", {dim})) : x.call("roll", {Ints{below(9)}, Ints{dim}});
      default:
        return x.call("gt.Scalar", {0}).call("where.self", {x, fitted(x.shape(), x.dtype())});
    }
  }

  std::mt19937& random_;
  std::vector<Array> values_;
  Array ids_;
  bool has_masks_;
};

int from_environment(const char* name, int otherwise) {
  const char* wanted = std::getenv(name);
  return wanted != nullptr ? std::stoi(wanted) : otherwise;
}

TEST_CASE("random programs give the same by a plan as on the reference", "[cuda]") {
  const int first = from_environment("PRIMREF_FIRST_PLAN", 0);
  const int count = from_environment("PRIMREF_PLANS", 24);
  int planned = 0;
  for (int seed = first; seed < first + count; ++seed) {
    std::mt19937 random(seed);
    const std::array<Ints, 8> shapes{
        {{6, 64}, {3, 5, 7}, {2, 1100}, {300, 8}, {4, 3, 16, 8}, {9001}, {1, 24, 1}, {33, 130}}};
    Tensors inputs;
    for (const DType dtype : {float32, bfloat16, int32})
      inputs.push_back(whole_numbers(random, dtype, shapes[random() % shapes.size()]));
    std::shuffle(inputs.begin(), inputs.end(), random);
    inputs.push_back(whole_numbers(random, int64, {2000}, -3000, 3000));
    for (int64_t& id : std::span(inputs.back().data_as<int64_t>(), 2000)) id = std::max<int64_t>(id, 0);

    const bool has_masks = seed % 4 == 2;
    const Graph graph =
        trace(declared_like(inputs), [&](In x) { return RandomProgram(random, x, has_masks).outputs(); });
    INFO("seed " << seed << "\n" << to_text(graph));
    Executor executor(seed % 3 == 0 ? decompose(graph) : graph, planning_backend(seed % 8 == 7));
    executor.fusion.block_bytes = 16;
    const std::vector<std::string> steps = check_runs(executor, inputs);
    const auto is_node = [](const std::string& step) { return step.starts_with("aten."); };
    planned += (has_masks ? llvm::any_of(steps, [](const std::string& step) { return step.starts_with("kernel"); })
                          : llvm::none_of(steps, is_node))
                   ? 1
                   : 0;
  }
  CHECK(planned >= count * 9 / 10);
}

}  // namespace
}  // namespace primref::cuda
