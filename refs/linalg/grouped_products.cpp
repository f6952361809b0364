// Products in which offsets, which are data, give each run of rows a matrix of its own, as in a mixture of experts.
//
// Each run is padded to whole tiles of the mean run's length. That makes at most twice as many tiles as there are runs,
// so all shapes are static, and one batched product does at most about twice the work that is needed.
#include "elementwise/formula.h"
#include "families.h"
#include "layers/positions.h"

namespace primref {
namespace {

/// For each of `values`, the first of the rising `ends` that lies beyond it, or else the last.
Term run_of(const Term& values, const Term& ends) {
  return (values.unsqueezed(-1) >= ends)("sum.dim_IntList", Ints{-1}, false, ends.dtype())("clamp", Value(),
                                                                                           ends.size(0) - 1);
}

class Tiling {
 public:
  Tiling(const Term& offsets, const Size& rows)
      : rows_(rows),
        height_(max(floor_div(rows + offsets.size(0) - 1, offsets.size(0)), 1)),
        ends_(offsets("clamp", -1, rows).to(position_dtype(*offsets.b, rows * 2 + offsets.size(0) * 2))),
        starts_(ends_("constant_pad_nd", Ints{1, -1})),
        first_tiles_(ends_),
        run_of_tile(ends_) {
    Builder& b = *offsets.b;
    require(b, starts_ <= ends_, "the offsets of the groups must not be negative or fall");
    const Term tiles = (ends_ - starts_ + (height_ - 1))("div.Scalar_mode", height_, "floor");
    const Term tile_ends = tiles("cumsum", 0, tiles.dtype());
    first_tiles_ = tile_ends - tiles;
    run_of_tile = run_of(tiles.of(arange(b, min(rows, offsets.size(0) * 2), tiles.dtype())), tile_ends);
  }

  /// The rows of a matrix in their tiles, with zeros as padding.
  Term tiled(const Term& matrix) const {
    const Term first = (starts_ - first_tiles_ * height_).at(0, run_of_tile) + run_of_tile.positions(0) * height_;
    const Term row = first.unsqueezed(1) + arange(*first.b, height_, first.dtype());
    const Term is_used = row < ends_.at(0, run_of_tile).unsqueezed(1);
    return is_used.unsqueezed(2).pick(matrix.at(0, is_used.pick(row, 0)), 0);
  }

  /// The inverse, with zeros for the rows after the last run.
  Term untiled(const Term& tiles) const {
    const Term row = ends_.of(arange(*ends_.b, rows_, ends_.dtype()));
    const Term is_used = row < ends_.selected(0, -1);
    const Term slot = row + (first_tiles_ * height_ - starts_).at(0, run_of(row, ends_));
    const Term flat = tiles.reshaped({tiles.size(0) * height_, tiles.size(2)});
    return is_used.unsqueezed(1).pick(flat.at(0, is_used.pick(slot, 0)), 0);
  }

 private:
  Size rows_;
  Size height_;
  Term ends_;
  Term starts_;
  Term first_tiles_;

 public:
  Term run_of_tile;
};

void require_offsets(Builder& b, const Tensor& offsets, const Tensor& matrices) {
  require(b, equal_sizes(offsets.shape(), matrices.size(0)), "offs {} must have an entry for each matrix of {}",
          offsets, matrices);
}

Term by_runs_of_rows(Builder& b, const Term& input, const Term& weight, const Term& offsets) {
  if (input.rank() != 2 || weight.rank() != 3) fail("{} and {} must have 2 and 3 dims", input, weight);
  require_offsets(b, offsets, weight);
  require_arithmetic(offsets.dtype(), Category::integer, Category::integer);
  if (same(offsets.numel(), 0)) return input.of(full(b, {input.size(0), weight.size(2)}, 0, input.dtype()));
  const Tiling tiling(offsets, input.size(0));
  // Each matrix is gathered as it lies in memory.
  const bool is_transposed = weight.stride(1).typical() < weight.stride(2).typical();
  const Term matrices =
      is_transposed ? weight.transposed().at(0, tiling.run_of_tile).transposed() : weight.at(0, tiling.run_of_tile);
  return tiling.untiled(tiling.tiled(input)("bmm", matrices));
}

/// Here the offsets divide the dim that is summed over, and each run gives a matrix.
Term by_runs_of_terms(Builder& b, const Term& left, const Term& right, const Term& offsets) {
  const Term sums = left.of(full(b, {offsets.size(0), left.size(0), right.size(1)}, 0, accumulator(left.dtype())));
  if (same(offsets.numel(), 0)) return sums.to(left.dtype());
  const Tiling tiling(offsets, right.size(0));
  const Term columns = tiling.tiled(left.transposed().wide()).transposed();
  index_put_(b, sums, {tiling.run_of_tile}, columns("bmm", tiling.tiled(right.wide())), Accumulate::yes);
  return sums.to(left.dtype());
}

Tensor grouped_mm_meta(Checker& m, const Tensor& self, const Tensor& mat2, const Tensor& offs, const Tensor& bias,
                       OptionalDType out_dtype) {
  constexpr int64_t kRowBytes = 16;
  for (const Tensor& factor : {self, mat2}) {
    if (factor.rank() != 2 && factor.rank() != 3) fail("{} must have 2 or 3 dims", factor);
    if (accumulator(factor.dtype()) != DType::float32) fail("{} must be float32, float16 or bfloat16", factor);
  }
  require_same_dtype(self, "mat2", mat2);
  if (bias || out_dtype.value_or(self.dtype()) != self.dtype())
    fail("it takes no bias, and no other out_dtype than that of {}", self);
  const bool has_matrix = self.rank() == 2 || mat2.rank() == 2;
  if (has_matrix != static_cast<bool>(offs)) fail("offs must be given if a factor is a matrix, and only then");
  if (offs && (offs.rank() != 1 || offs.dtype() != DType::int32)) fail("offs {} must be an int32 vector", offs);
  m.require(self.shape().back() == mat2.shape().end()[-2], "{} cannot be multiplied by {}", self, mat2);
  const Size groups = offs ? offs.size(0) : self.size(0);
  for (const Tensor& factor : {self, mat2})
    m.require(Condition(factor.rank() == 2) || factor.size(0) == groups, "{} must have {} matrices", factor, groups);
  if (offs) m.may_refuse_data();
  // PyTorch pads each row of the result.
  const int64_t unit = kRowBytes / size_of(self.dtype());
  Shape shape{self.shape().end()[-2], mat2.shape().back()};
  if (self.rank() == mat2.rank()) shape.insert(shape.begin(), groups);
  const Size padded = floor_div(shape.back() + unit - 1, unit) * unit;
  return Tensor::fresh(self.dtype(), shape, contiguous_strides(with_size(shape, std::ssize(shape) - 1, padded)));
}

Tensor grouped_mm(Builder& b, const Term& self, const Term& mat2, const Term& offs) {
  if (self.rank() == mat2.rank()) return self.rank() == 3 ? self("bmm", mat2) : by_runs_of_terms(b, self, mat2, offs);
  return self.rank() == 2 ? by_runs_of_rows(b, self, mat2, offs)
                          : by_runs_of_rows(b, mat2.transposed(), self.transposed(), offs).transposed();
}

}  // namespace

void define_grouped_products(Registry& ops) {
  add_planned(ops, "_grouped_mm", "Products of groups. A factor that is one matrix is divided at the offsets.",
              grouped_mm_meta, grouped_mm);
  add_composite(ops, "transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor",
                "Each run of rows times its own matrix, and zeros after the last run.",
                [](Builder& b, const Term& input, const Term& weight, const Term& offs) {
                  return by_runs_of_rows(b, input, weight, offs).dense();
                });
  add_composite(ops,
                "transformers::grouped_mm_fallback_backward(Tensor input, Tensor weight, Tensor offs, Tensor "
                "grad_output) -> (Tensor, Tensor)",
                "The gradients of `grouped_mm_fallback`.",
                [](Builder& b, const Term& input, const Term& weight, const Term& offs, const Term& grad) {
                  const Term by_input = by_runs_of_rows(b, grad, weight.transposed(), offs);
                  return Tensors{
                      copy_as(b, by_input, preserving_result(input)),
                      copy_as(b, by_runs_of_terms(b, input.transposed(), grad, offs), preserving_result(weight))};
                });
}

}  // namespace primref
