// The rules of the pads copy the whole tensor for each dim. These kernels copy it once, and then fill the margins.
#include <primref/meta/dims.h>
#include <primref/prims/prims.h>

#include "kernels.h"

namespace primref::cpu {
namespace {

/// Gets the part of the result that is done, the same part grown by one dim's margins, that dim, and the place of a
/// margin in the grown part.
using FillMargin =
    llvm::function_ref<void(const Tensor& done, const Tensor& grown, int64_t dim, const Size& first, const Size& end)>;

void pad_with(Builder& b, const Tensor& out, const Tensor& self, const Ints& pad, FillMargin fill) {
  const int64_t axes = std::ssize(pad) / 2;
  Size offset = out.offset();
  for (int64_t i = 0; i < axes; ++i) offset += out.stride(out.rank() - 1 - i) * pad[2 * i];
  Tensor done = out.view(self.shape(), out.strides(), offset);
  copy_(b, done, self);
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t dim = out.rank() - 1 - i;
    const Size before = pad[2 * i];
    const Tensor grown =
        out.view(with_size(done.shape(), dim, out.size(dim)), out.strides(), done.offset() - out.stride(dim) * before);
    if (pad[2 * i] > 0) fill(done, grown, dim, 0, before);
    if (pad[2 * i + 1] > 0) fill(done, grown, dim, before + self.size(dim), out.size(dim));
    done = grown;
  }
}

void constant_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& pad, const Scalar& value) {
  const Tensor filler = full(b, {}, value.cast_to(out.dtype()), out.dtype());
  pad_with(b, out, self, pad,
           [&](const Tensor& /*done*/, const Tensor& grown, int64_t dim, const Size& first, const Size& end) {
             copy_(b, slice(b, grown, dim, first, end), filler);
           });
}

template <bool kReflects>
void edge_kernel(Builder& b, const Result& out, const Tensor& self, const Ints& pad) {
  pad_with(
      b, out, self, pad, [&](const Tensor& done, const Tensor& grown, int64_t dim, const Size& first, const Size& end) {
        const Size count = kReflects ? end - first : 1;
        const Size skipped = kReflects ? 1 : 0;
        const Size start = same(first, 0) ? skipped : done.size(dim) - skipped - count;
        const Tensor source = slice(b, done, dim, start, start + count);
        copy_(b, slice(b, grown, dim, first, end), same(count, 1) ? clone(b, source) : b("flip", {source, Ints{dim}}));
      });
}

bool only_adds(const Call& call) {
  const auto pad = call.arg<Ints>(1);
  const auto adds = [](int64_t amount) { return amount > 0; };
  return has_elements(call) && llvm::any_of(pad, adds) && std::ranges::min(pad) >= 0;
}

}  // namespace

void add_pads(AddKernel add) {
  add("constant_pad_nd", {.run = constant_kernel, .accepts = only_adds});
  for (const int axes : {1, 2, 3}) {
    add(fmt::format("reflection_pad{}d", axes), {.run = edge_kernel<true>, .accepts = only_adds});
    add(fmt::format("replication_pad{}d", axes), {.run = edge_kernel<false>, .accepts = only_adds});
  }
}

}  // namespace primref::cpu
