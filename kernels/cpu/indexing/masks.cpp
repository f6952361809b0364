// Results whose size a mask decides. One pass counts each chunk's true elements, and a second writes them.
#include <primref/kernels/cpu/backend.h>
#include <primref/prims/prims.h>

#include <numeric>

#include "kernels.h"
#include "support/element_types.h"
#include "support/parallel.h"

namespace primref::cpu {
namespace {

/// A chunk's count fits in 16 bits.
constexpr int64_t kChunk = 16 << 10;

class CountedMask {
 public:
  /// `mask` is contiguous, with one byte an element.
  explicit CountedMask(const Tensor& mask)
      : bytes_(mask.data_as<uint8_t>()), size_(mask.numel().value()), before_(divide_up(size_, kChunk) + 1) {
    for_each_chunk(1, [&](int64_t chunk) {
      const uint8_t* first = bytes_ + chunk * kChunk;
      const int64_t size = std::min(kChunk, size_ - chunk * kChunk);
      uint16_t count = 0;
#pragma omp simd reduction(+ : count)
      for (int64_t i = 0; i < size; ++i) count += first[i] != 0 ? 1 : 0;
      before_[chunk + 1] = count;
    });
    std::partial_sum(before_.begin(), before_.end(), before_.begin());
  }

  int64_t count() const { return before_.back(); }

  /// Lists `value_at(i)` for each true element `i`.
  template <class T, class ValueAt>
  void select(T* out, ValueAt value_at) const {
    for_each_chunk(2 * sizeof(T), [&](int64_t chunk) {
      // Every element is written, and a false one is overwritten by the next. So no branch depends on the mask.
      const uint8_t* mask = bytes_;
      const ValueAt value = value_at;
      T* next = out + before_[chunk];
      const T* end = out + before_[chunk + 1];
      int64_t i = chunk * kChunk;
      const auto take = [&] {
        *next = value(i);
        next += mask[i++] != 0 ? 1 : 0;
      };
      while (end - next >= 4) take(), take(), take(), take();
      while (next < end) take();
    });
  }

 private:
  void for_each_chunk(int64_t bytes_each, llvm::function_ref<void(int64_t)> visit) const {
    parallel_for(std::ssize(before_) - 1, kChunk * bytes_each, [&](Range chunks) {
      for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) visit(chunk);
    });
  }

  const uint8_t* bytes_;
  int64_t size_;
  /// How many true elements come before each chunk, and in all.
  std::vector<int64_t> before_;
};

/// The last of the columns holds rising row-major positions, which become coordinates.
void unravel(int64_t* columns, int64_t count, const Ints& shape) {
  const int64_t last = std::ssize(shape) - 1;
  parallel_for(count, 8 * std::ssize(shape), [&](Range range) {
    int64_t* positions = columns + last * count;
    for (int64_t first = range.begin, end = first; first < range.end; first = end) {
      int64_t line = positions[first] / shape[last];
      const int64_t start = line * shape[last];
      for (const int64_t stop = start + shape[last]; end < range.end && positions[end] < stop; ++end)
        positions[end] -= start;
      for (int64_t dim = last - 1; dim >= 0; line /= shape[dim--]) {
        std::fill_n(columns + dim * count + first, end - first, line % shape[dim]);
      }
    }
  });
}

void nonzero_kernel(Call& call, Builder& b, const Tensor& self) {
  Tensor flags = is_mask(self.dtype()) ? self : cast(b, self, DType::boolean);
  if (!is_contiguous(flags)) flags = clone(b, flags, MemoryFormat::contiguous_format);
  const CountedMask mask(flags);
  const Tensor out = backend_of(b).allocate_for(positions_result(mask.count(), self.rank()));
  call.results.front() = out;
  if (same(out.numel(), 0)) return;
  mask.select(out.data_as<int64_t>() + (self.rank() - 1) * mask.count(), [](int64_t i) { return i; });
  if (self.rank() > 1) unravel(out.data_as<int64_t>(), mask.count(), concrete(self.shape()));
}

void static_kernel(Builder& b, const Result& out, const Tensor& self, int64_t size, int64_t fill_value) {
  const Tensor found = b("nonzero", {self});
  const Size kept = min(found.size(0), size);
  copy_(b, slice(b, out, 0, 0, kept), slice(b, found, 0, 0, kept));
  copy_(b, slice(b, out, 0, kept, size), full(b, {}, fill_value, DType::int64));
}

}  // namespace

Tensor compress(const Tensor& self, const Tensor& mask) {
  const CountedMask counted(mask);
  Tensor out = backend().allocate_for(Tensor::fresh(self.dtype(), Size(counted.count())));
  with_size_of(size_of(self.dtype()), [&]<class T>(T) {
    counted.select(out.data_as<T>(), [source = self.data_as<T>()](int64_t i) { return source[i]; });
  });
  return out;
}

void add_nonzero(AddKernel add) {
  add("nonzero", {.run = nonzero_kernel});
  add("nonzero_static", {.run = static_kernel});
}

}  // namespace primref::cpu
