// Random draws. They take the stream's numbers in the order in which the plain loops do, and give the same values.
#include <primref/prims/random.h>

#include <numbers>

#include "kernels.h"
#include "simd/bounded_curves.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

/// A multiple of `2^-digits` in [0, 1).
double uniform(int digits) {
  const auto whole = static_cast<int64_t>(RandomStream::draw() >> (64 - digits) << (53 - digits));
  return static_cast<double>(whole) * 0x1p-53;
}

template <class Fill>
void draw_blocks(const Tensor& out, Fill fill) {
  const BlockAccess<double> results(out);
  Block<double> block;
  for (int64_t done = 0, total = out.numel().value(); done < total; done += kBlock) {
    const int64_t count = std::min(kBlock, total - done);
    fill(block.data(), count);
    results.write(done, 1, count, block.data());
  }
}

void uniform_kernel(const Result& out) {
  // With more digits than the dtype has, a draw could round up to 1.
  const DType dtype = out.dtype();
  const int digits = dtype == DType::float64 ? 53 : dtype == DType::float32 ? 24 : dtype == DType::float16 ? 11 : 8;
  draw_blocks(out, [digits](double* values, int64_t count) {
    std::generate_n(values, count, [&] { return uniform(digits); });
  });
}

/// By the Box-Muller transform.
void normal_kernel(const Result& out) {
  draw_blocks(out, [](double* values, int64_t count) {
    Block<double> angles;
    for (int64_t i = 0; i < count; ++i) {
      values[i] = -uniform(53);
      angles[i] = 2 * std::numbers::pi * uniform(53);
    }
    apply_curve(BoundedCurve::log1p, values, values, count);
    apply_curve(BoundedCurve::cos, angles.data(), angles.data(), count);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) values[i] = std::sqrt(-2 * values[i]) * angles[i];
  });
}

DType drawn_dtype(const Call& call) { return call.results[0].tensor().dtype(); }

}  // namespace

void add_draws(AddKernel add) {
  add("rand", {.run = uniform_kernel, .accepts = [](const Call& call) { return is_floating(drawn_dtype(call)); }});
  // In float64, the vector loops' last bits would show.
  add("randn", {.run = normal_kernel,
                .accepts = [](const Call& call) { return accumulator(drawn_dtype(call)) == DType::float32; }});
}

}  // namespace primref::cpu
