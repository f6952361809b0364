// The prims that copy, convert, join and create.
#include <primref/core/elements.h>
#include <primref/meta/dims.h>

#include "indexing/movers.h"
#include "kernels.h"
#include "simd/panels.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

constexpr size_t kTo = 0;
constexpr size_t kFrom = 1;
/// A transposing copy reads so many lines of the source side by side.
constexpr int64_t kTransposedWidth = 16;

/// If the source is laid out along another dim than the last, puts that dim second to last.
bool prepare_transpose(Walk& walk) {
  if (walk.dims.back().strides[kFrom] <= 1) return false;
  Dim* along = std::ranges::find(walk.dims, 1, [](const Dim& dim) { return dim.strides[kFrom]; });
  if (along == walk.dims.end()) return false;
  std::swap(*along, walk.dims.end()[-2]);
  return true;
}

void transpose_words(const Walk& walk, const Tensor& to, const Tensor& from) {
  // A square with such sides stays in the first-level cache.
  constexpr int64_t kSide = 64;
  const auto transpose = panel_loops<float>().transpose;
  parallel_parts(walk, 2 * sizeof(float), [&](const Walk& part) {
    const Dim& row = part.dims.back();
    const Dim& run = part.dims.end()[-2];
    part.for_each(2, [&](const Ints& at) {
      const Matrix<float> target{to.data_as<float>() + at[kTo], run.strides[kTo], 1};
      const Matrix<const float> source{from.data_as<float>() + at[kFrom], 1, row.strides[kFrom]};
      for (int64_t i = 0; i < run.size; i += kSide) {
        for (int64_t j = 0; j < row.size; j += kSide)
          transpose(target.at(i, j), source.at(i, j), std::min(kSide, run.size - i), std::min(kSide, row.size - j));
      }
    });
  });
}

void copy_unconverted(const Tensor& to, const Tensor& from) {
  Walk walk = Walk::over(to.shape(), {to, from});
  walk.follow(kTo);
  walk.collapse();
  walk.pad_to(2);
  const bool may_transpose = prepare_transpose(walk);
  const bool transposes = !walk.lengthen_runs() && may_transpose;
  const int64_t size = size_of(to.dtype());
  if (transposes && size == sizeof(float) && walk.dims.back().strides[kTo] == 1) return transpose_words(walk, to, from);
  parallel_parts(walk, 2 * size, [&](const Walk& part) {
    const Dim& row = part.dims.back();
    const Dim& run = part.dims.end()[-2];
    std::array<std::array<int64_t, kBatchRows>, 2> ramps;
    for (const size_t side : {kTo, kFrom}) fill_ramp(ramps[side].data(), run.size, run.strides[side]);
    const int64_t width = transposes ? kTransposedWidth : row.size;
    part.for_each(2, [&](const Ints& at) {
      for (int64_t i = 0; i < run.size; i += kBatchRows) {
        for (int64_t j = 0; j < row.size; j += width) {
          const auto rows = [&](const Tensor& tensor, size_t side) {
            const int64_t start = at[side] + i * run.strides[side] + j * row.strides[side];
            return Rows{tensor.data() + start * size, ramps[side].data(), row.strides[side]};
          };
          copy_batch(
              {rows(to, kTo), rows(from, kFrom), std::min(kBatchRows, run.size - i), std::min(width, row.size - j)},
              size);
        }
      }
    });
  });
}

template <class Work>
void copy_through(const Tensor& to, const Tensor& from) {
  const BlockAccess<Work> target(to);
  const BlockAccess<Work> source(from);
  run_elementwise({to, from}, [target, source, gives_bools = to.dtype() == DType::boolean](const Stretch& at) {
    Block<Work> room;
    if (at.is_flat(kFrom) && target.is_direct(at, kTo) && !gives_bools)
      return source.load(at.offsets[kFrom], at.strides[kFrom], at.count(), target.place(at, kTo, room));
    target.write(at, kTo, source.read(at, kFrom, room));
  });
}

/// The dtype whose working type takes both ends of a conversion, and changes no value on the way.
std::optional<DType> carrier_between(DType to, DType from) {
  if (has_arithmetic(to) && has_arithmetic(from)) return is_complex(to) ? to : from;
  if (is_complex(to) || is_complex(from)) return std::nullopt;
  const auto is_float8 = [](DType dtype) { return is_floating(dtype) && size_of(dtype) == 1; };
  const auto is_wide_unsigned = [](DType dtype) { return is_integer(dtype) && !has_arithmetic(dtype); };
  if (!is_wide_unsigned(to) && !is_wide_unsigned(from)) return DType::float32;
  if (is_float8(to) || is_float8(from) || (from == DType::uint64 && !is_exact(to))) return std::nullopt;
  return DType::int64;
}

void copy(const Tensor& to, const Tensor& from) {
  if (same(to.numel(), 0)) return;
  if (to.dtype() == from.dtype()) return copy_unconverted(to, from);
  const std::optional<DType> carrier = carrier_between(to.dtype(), from.dtype());
  if (!carrier) return copy_elements(to, from);
  with_working_type(*carrier, [&]<class Work>(Work) { copy_through<Work>(to, from); });
}

void cat_kernel(const Result& out, const Tensors& parts, int64_t dim) {
  Size start = 0;
  for (const Tensor& part : parts) {
    if (same(part.numel(), 0)) continue;
    const int64_t along = wrap_dim(dim, out);
    copy(out.view(part.shape(), out.strides(), start * out.stride(along)), part);
    start += part.size(along);
  }
}

template <class Work>
void fill_evenly(const Tensor& out, Work start, Work step) {
  const BlockAccess<Work> target(out);
  for_each_block(out, [&](const Stretch& at) {
    Block<Work> room;
    const int64_t first = at.offsets[0];
    Work* values = target.place(first, 1, room);
    for (int64_t i = 0, count = at.count(); i < count; ++i)
      values[i] = kPlus(start, kTimes(static_cast<Work>(first + i), step));
    target.write(first, 1, at.count(), values);
  });
}

void arange_kernel(const Result& out, const Scalar& start, const Scalar& /*end*/, const Scalar& step) {
  if (is_exact(out.dtype())) return fill_evenly(out, start.as<int64_t>(), step.as<int64_t>());
  fill_evenly(out, start.as<double>(), step.as<double>());
}

}  // namespace

void add_copies(AddKernel add) {
  for (const char* op : {"clone", "_to_copy"})
    add(op, {.run = [](const Result& out, const Tensor& self) { copy(out, self); }});
  add("copy_", {.run = copy, .accepts = [](const Call& call) { return has_distinct_elements(call.args[0].tensor()); }});
  add("cat", {.run = cat_kernel});
  add("full", {.run = [](const Result& out, const Value& /*size*/, const Scalar& value) {
        copy(out, make_tensor(out.dtype(), {}, value));
      }});
  add("arange.start_step", {.run = arange_kernel});
}

}  // namespace primref::cpu
