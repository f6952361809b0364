// The ops that pick whole slices along one dim with a vector of indices.

#include "families.h"

namespace primref {
namespace {

constexpr IndexArgument kIndex{"index", {DType::int32, DType::int64}, Negatives::refused};

/// Returns the wrapped dim.
int64_t check_vector(Checker& m, const Tensor& self, int64_t dim, const Tensor& index,
                     ErrorKind kind = ErrorKind::index) {
  dim = wrap_dim(dim, self);
  m.require(kind, index.rank() <= 1, "index must be a vector or a single position, not {}", index);
  return dim;
}

/// Writes or adds `source`, which holds one slice for each index.
void put_slices(Builder& b, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                Accumulate accumulate) {
  index_put_(b, at_least_1d(b, self), only_at(wrap_dim(dim, self), at_least_1d(b, index)), source, accumulate);
}

Tensor index_select_meta(Checker& m, const Tensor& self, int64_t dim, const Tensor& index) {
  dim = check_vector(m, self, dim, index);
  m.require(ErrorKind::index, self.rank() > 0 || index.numel() == 1, "a 0-dim self takes one index, not {}", index);
  m.require_index_dtype(index);
  m.require_in_range(index, self, dim);
  return Tensor::fresh(self.dtype(), with_size(self.shape(), dim, index.numel()));
}

Tensor index_select(Builder& b, const Result& out, const Tensor& self, int64_t dim, const Tensor& positions) {
  const Tensor slices = index(b, at_least_1d(b, self), only_at(wrap_dim(dim, self), at_least_1d(b, positions)));
  return view(b, slices, out.shape());
}

/// What `index_add_` and `index_reduce_` ask of their source. Returns the wrapped dim.
int64_t check_slices(Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = check_vector(m, self, dim, index);
  m.require_index_dtype(index);
  require_same_dtype(self, "source", source);
  const Shape expected = with_size(self.shape(), dim, index.numel());
  m.require(equal_sizes(source.shape(), expected) && (self.rank() > 0 || index.numel() == 1),
            "source is {}, but index {} picks the shape {} along dim {} of self {}", source, index, expected, dim,
            self);
  require_separate(m, self, index, source);
  return dim;
}

void check_index_add(Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                     const Scalar& alpha) {
  dim = check_slices(m, self, dim, index, source);
  check_reduction(m, Reduction::sum, self.dtype());
  const Condition is_computed = self.rank() <= 1 || (index.numel() > 0 && self.numel() > 0);
  require_fits(m, "alpha", alpha, self.dtype(), is_computed);
  m.require_in_range(index, self, dim, self.rank() <= 1 || self.numel() > 0);
}

void index_add_(Builder& b, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                const Scalar& alpha) {
  if (same(self.numel(), 0)) return;
  const Scalar factor = alpha.cast_to(self.dtype());
  put_slices(b, self, dim, index, factor.equals(1) ? source : mul(b, source, factor), Accumulate::yes);
}

void check_index_reduce(Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                        std::string_view reduce, bool include_self) {
  const Reduction reduction = parse_reduction(reduce, Reduction::prod);
  dim = check_slices(m, self, dim, index, source);
  if (self.rank() <= 1 || !include_self) require_arithmetic(self.dtype(), Category::integer, Category::floating);
  if (!same(index.numel(), 0)) check_reduction(m, reduction, self.dtype());
  m.require_in_range(index, self, dim);
}

void index_reduce_(Builder& b, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                   std::string_view reduce, bool include_self) {
  const Tensor src = at_least_1d(b, source);
  const Tensor everywhere = expand(b, along_dim(b, index, wrap_dim(dim, self), self.rank()), src.shape());
  b("scatter_reduce_.two", {self, dim, everywhere, src, reduce, include_self});
}

void check_index_copy(Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = check_vector(m, self, dim, index);
  const auto require_fit = [&](ErrorKind kind, const Condition& fits) {
    m.require(kind, fits, "source {} does not fill the slices that index {} picks along dim {} of self {}", source,
              index, dim, self);
  };
  require_fit(ErrorKind::index,
              source.rank() == 0 ? index.numel() == 1 : self.rank() == 0 || source.rank() == self.rank());
  m.require_index_dtype(index);
  require_same_dtype(self, "source", source);
  require_fit(ErrorKind::runtime, equal_sizes(without_dim(source.shape(), dim), without_dim(self.shape(), dim)));
  require_fit(ErrorKind::index, source.size(dim) == index.numel());
  require_separate(m, self, index, source);
  m.require_in_range(index, self, dim, source.numel() > 0);
}

void index_copy_(Builder& b, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  if (!same(source.numel(), 0)) put_slices(b, self, dim, index, source, Accumulate::no);
}

void check_index_fill(Checker& m, const Tensor& self, int64_t dim, const Tensor& index, const Value& value) {
  const auto* number = value.get_if<Scalar>();
  if (number == nullptr) m.require(value.tensor().rank() == 0, "value must have no dims, but is {}", value);
  m.require_index_dtype(index, ErrorKind::index);
  require_overlap(m, Overlap::refused, self, "index", index);
  m.require(is_complex(self.dtype()) || !is_complex(result_type(value)), "the complex value {} cannot go into {}",
            value, self);
  dim = check_vector(m, self, dim, index, ErrorKind::runtime);
  number != nullptr ? require_fits(m, "value", *number, self.dtype())
                    : note_checked_cast(m, value.tensor(), self.dtype());
  m.require_in_range(index, self, dim, product(without_dim(self.shape(), dim)) > 0);
}

void index_fill_(Builder& b, const Tensor& self, int64_t dim, const Tensor& index, const Value& value) {
  const Tensor element = fill_value(b, value, self.dtype());
  if (same(product(without_dim(self.shape(), wrap_dim(dim, self))), 0)) return;
  put_slices(b, self, dim, index, element, Accumulate::no);
}

}  // namespace

void define_index_along(Registry& ops) {
  const Op& select = ops.add({
      .signature = "index_select(Tensor self, int dim, Tensor index) -> Tensor",
      .doc = "The slices of `dim` that `index` names.",
      .indices = kIndex,
      .meta = index_select_meta,
      .rule = index_select,
      .kind = OpKind::move,
  });
  add_out_form(ops, select, "out");

  Op& add = ops.add({
      .signature = "index_add_(Tensor(a!) self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor(a!)",
      .doc = "Adds `alpha` times each slice of `source` to the slice of self that `index` names.",
      .indices = kIndex,
      .meta = check_index_add,
      .rule = index_add_,
      .range =
          [](const RangeQuery& q) {
            return q.operand(0) + sum_of(q.operand(3) * q.operand(4), q.args[2].tensor().numel());
          },
  });
  add_out_form(ops, add_functional_form(ops, add, contiguous_result), "out", kOutMayBeSelf);

  Op& reduce = ops.add({
      .signature = "index_reduce_(Tensor(a!) self, int dim, Tensor index, Tensor source, str reduce, *, "
                   "bool include_self=True) -> Tensor(a!)",
      .doc = "Combines each slice of `source` into the slice of self that `index` names, by prod, mean, amax or amin.",
      .indices = kIndex,
      .meta = check_index_reduce,
      .rule = index_reduce_,
  });
  add_out_form(ops, add_functional_form(ops, reduce, contiguous_result), "out", kOutMayBeSelf);

  Op& copy = ops.add({
      .signature = "index_copy_(Tensor(a!) self, int dim, Tensor index, Tensor source) -> Tensor(a!)",
      .doc = "Writes each slice of `source` to the slice of self that `index` names.",
      .indices = {"index", {DType::int64}, Negatives::refused},
      .meta = check_index_copy,
      .rule = index_copy_,
      .kind = OpKind::move,
  });
  add_out_form(ops, add_functional_form(ops, copy, contiguous_result), "out", kOutMayBeSelf);

  for (const std::string_view type : {"Scalar", "Tensor"}) {
    Op& fill = ops.add({
        .signature =
            fmt::format("index_fill_.int_{0}(Tensor(a!) self, int dim, Tensor index, {0} value) -> Tensor(a!)", type),
        .doc = "Fills the slices of self that `index` names with one value.",
        .indices = {"index", {DType::int64}, Negatives::wrapped},
        .meta = check_index_fill,
        .rule = index_fill_,
        .kind = OpKind::move,
    });
    add_out_form(ops, add_functional_form(ops, fill, preserving_result), fmt::format("int_{}_out", type),
                 kOutComesLast);
  }
}

}  // namespace primref
