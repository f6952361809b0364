// Ops that move elements: views, joins, padding and sorting.
#include <primref/meta/dims.h>

#include "table.h"

namespace primref::onnx {
namespace {

Ssa slice_scatter(const Step& s) {
  const Expr x = s.self();
  const Expr update = s.operand("src");
  const auto dim = s.arg<int64_t>("dim");
  const auto start = s.arg<Size>("start");
  const Size end = start + update.shape[dim];
  return s.f.concatenate({s.f.slice(x, dim, 0, start), update, s.f.slice(x, dim, end, x.shape[dim] - end)}, dim);
}

Ssa pad(const Step& s) {
  const Expr x = s.self();
  const auto amounts = s.arg<Shape>("pad");
  const auto value = s.arg<Scalar>("value");
  const auto only_adds = [](const Size& amount) { return surely(amount >= 0); };
  if (amounts.empty() || !llvm::all_of(amounts, only_adds) || !value.is_concrete() || same(product(x.shape), 0))
    return {};
  Shape margins(2 * x.rank(), 0);
  for (int64_t pair = 0; 2 * pair < std::ssize(amounts); ++pair) {
    margins[x.rank() - 1 - pair] = amounts[2 * pair];
    margins[2 * x.rank() - 1 - pair] = amounts[2 * pair + 1];
  }
  return s.f.op("Pad", {x, s.f.vector_of(margins), s.f.constant(value, x.dtype)}, x.dtype, s.shape());
}

Ssa flip(const Step& s) {
  const Expr x = s.self();
  const Ints dims = x.rank() == 0 ? Ints() : wrap_dims(s.arg<Ints>("dims"), x.rank());
  if (dims.empty() || same(product(x.shape), 0)) return x;
  const Ssa minus_ones = s.f.constant_list(Ints(dims.size(), -1));
  return s.f.map("Slice",
                 {x, minus_ones, s.f.constant_list(Ints(dims.size(), INT64_MIN)), s.f.constant_list(dims), minus_ones});
}

/// TopK keeps equal elements in their order, and takes NaN for the largest, as `sort` does.
Ssas top_elements(const Step& s, bool are_largest) {
  const int64_t dim = wrap_dim(s.arg<int64_t>("dim"), s.self().rank());
  const Size count = s.shape()[dim];
  if (const int64_t most = s.f.options.profile.max_top_k; most != INT64_MAX && possibly(count > most))
    fail(ErrorKind::unsupported, "it sorts {} elements, and the target's TopK takes at most {}", count, most);
  return s.f.op("TopK", {s.self(), s.f.vector_of(count)},
                Ssas{{.dtype = s.dtype(), .shape = s.shape()}, {.dtype = DType::int64, .shape = s.shape()}},
                {{"axis", dim}, {"largest", int64_t{are_largest}}});
}

Ssas topk(const Step& s) {
  return s.shape().empty() || same(product(s.shape()), 0) ? declined() : top_elements(s, s.arg<bool>("largest"));
}

Ssa nonzero(const Step& s) {
  Function& f = s.f;
  const Expr x = s.self();
  const Size count = s.shape().front();
  // NonZero gives a column for each true element, and runtimes differ in what that is for a tensor without dims.
  const Ssa mask = f.reshape(x, x.rank() == 0 ? Shape{1} : x.shape);
  const Expr columns = f.op("NonZero", {mask}, DType::int64, {mask.rank(), count});
  f.bind_symbols(emit::Declared{s.result(), columns});
  return x.rank() == 0 ? f.filled(0, DType::int64, s.shape()) : f.transpose(columns, {1, 0});
}

}  // namespace

void add_movements(Table& table) {
  table.add("view_copy", [](const Step& s) { return s.f.reshape(s.self(), s.shape()); });
  table.add("permute_copy", [](const Step& s) { return s.f.transpose(s.self(), s.arg<Ints>("dims")); });
  table.add("expand_copy", [](const Step& s) { return s.f.expand(s.self(), s.shape()); });
  table.add("slice_copy.Tensor", [](const Step& s) {
    const auto dim = s.arg<int64_t>("dim");
    return s.f.slice(s.self(), dim, s.arg<Size>("start"), s.shape()[dim], s.arg<Size>("step"));
  });
  table.add("slice_scatter", slice_scatter);
  table.add("cat", [](const Step& s) { return s.f.concatenate(s.operands(), s.arg<int64_t>("dim")); });
  table.add("constant_pad_nd", pad);
  table.add("flip", flip);
  table.add("nonzero", nonzero);
  table.add_with_results("sort", [](const Step& s) { return top_elements(s, s.arg<bool>("descending")); });
  table.add_with_results("topk", topk);
}

}  // namespace primref::onnx
