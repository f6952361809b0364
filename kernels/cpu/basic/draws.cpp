// Uniform draws. They take the stream's numbers in the order in which the plain loop does.
#include <primref/prims/random.h>

#include "kernels.h"
#include "support/blocks.h"

namespace primref::cpu {
namespace {

void uniform_kernel(const Result& out) {
  // With more digits than the dtype has, a draw could round up to 1.
  const DType dtype = out.dtype();
  const int digits = dtype == DType::float64 ? 53 : dtype == DType::float32 ? 24 : dtype == DType::float16 ? 11 : 8;
  const double unit = std::ldexp(1.0, -digits);
  const BlockAccess<double> results(out);
  Block<double> block;
  for (int64_t done = 0, total = out.numel().value(); done < total; done += kBlock) {
    const int64_t count = std::min(kBlock, total - done);
    for (int64_t i = 0; i < count; ++i)
      block[i] = static_cast<double>(static_cast<int64_t>(RandomStream::draw() >> (64 - digits))) * unit;
    results.write(done, 1, count, block.data());
  }
}

}  // namespace

void add_draws(AddKernel add) {
  add("rand", {.run = uniform_kernel,
               .accepts = [](const Call& call) { return is_floating(call.results[0].tensor().dtype()); }});
}

}  // namespace primref::cpu
