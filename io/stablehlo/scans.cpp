// `cumsum`, for which StableHLO has no op.
#include <primref/meta/dims.h>
#include <primref/meta/graph_builder.h>
#include <primref/prims/prims.h>

#include "table.h"

namespace primref::hlo {
namespace {

/// A model is unlikely to fill a tensor with a number from here on, and float32 holds each exactly.
constexpr int64_t kUnusualNumber = 1'234'567;

/// About log n additions, which along a dynamic dim are a loop.
Ssa by_doubling(const Step& s, int64_t dim) {
  GraphBuilder b(*s.f.module.ops);
  const Tensor sums = cumsum(b, b.add_input("terms", s.dtype(), s.shape()), dim, s.dtype());
  Target without = table().target;
  without.remove("cumsum");
  return s.f.add_lowered(b.finish(b.numbered_outputs({sums})), without, s.self());
}

/// IREE can miscompile a loop that carries a tensor of a dynamic size.
Ssa by_irees_scan(const Step& s, int64_t dim) {
  // The op overwrites its two outputs. IREE would let equal constants share their memory, so each gets a number of its
  // own.
  const auto output = [&](Sizes shape) {
    return s.f.filled(kUnusualNumber + s.f.fresh(s.dtype(), {}).id, s.dtype(), shape);
  };
  const Ssas outputs{output(s.shape()), output(without_dim(s.shape(), dim))};
  const std::string body = fmt::format(
      "{{ ^bb0(%sum: {0}, %term: {0}): %next = arith.add{1} %sum, %term : {0} iree_linalg_ext.yield %next : {0} }}",
      element_type_of(s.dtype()), is_floating(s.dtype()) ? 'f' : 'i');
  return s.f
      .op("iree_linalg_ext.scan", {s.self(), outputs[0], outputs[1]}, outputs,
          fmt::format("dimension = {} : i64, inclusive = true, operandSegmentSizes = array<i32: 1, 2>", dim), body)
      .front();
}

Ssa running_sum(const Step& s) {
  using enum DType;
  const auto dim = s.arg<int64_t>("dim");
  const bool scans = s.f.module.is_for_iree && !s.shape()[dim].is_concrete() &&
                     DTypeSet{int32, int64, float32, float64}.contains(s.dtype());
  return scans ? by_irees_scan(s, dim) : by_doubling(s, dim);
}

}  // namespace

void add_scans(Table& table) { table.add("cumsum", running_sum); }

}  // namespace primref::hlo
