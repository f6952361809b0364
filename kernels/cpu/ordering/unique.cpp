// `unique_dim` of long slices. Its rule sorts by each of their elements, where comparing two slices mostly ends at the
// first few.
#include <primref/meta/dims.h>

#include <numeric>

#include "kernels.h"
#include "support/element_types.h"
#include "support/packed.h"

namespace primref::cpu {
namespace {

constexpr int64_t kShortestSlice = 8;

template <class T>
void sort_rows(int64_t* order, const Tensor& rows) {
  const int64_t count = rows.size(0).value();
  const int64_t length = rows.numel().value() / count;
  const T* first = rows.data_as<T>();
  // A NaN comes after every number.
  const auto is_before = [](T a, T b) { return a < b || (functors::is_nan(b) && !functors::is_nan(a)); };
  std::iota(order, order + count, 0);
  std::stable_sort(order, order + count, [&](int64_t a, int64_t b) {
    return std::lexicographical_compare(first + a * length, first + (a + 1) * length, first + b * length,
                                        first + (b + 1) * length, is_before);
  });
}

Results unique_kernel(Builder& b, const Tensor& self, int64_t dim) {
  const Tensor slices = b("movedim.int", {self, dim, 0});
  const Tensor order = backend_of(b).allocate_for(Tensor::fresh(DType::int64, slices.size(0)));
  const Tensor keys = packed(b, slices, is_half(self.dtype()) ? DType::float32 : self.dtype());
  with_real_type(keys.dtype(), [&]<class T>(T) {
    if constexpr (!kIsHalf<T>) sort_rows<T>(order.data_as<int64_t>(), keys);
  });
  Results found = b.call(b.ops().at("unique_dim_consecutive"), {b("index_select", {slices, 0, order}), 0, true, true});
  found[0] = b("movedim.int", {found[0], 0, dim});
  found[1] = b("index_put", {found[1], Tensors{order}, found[1]});
  return found;
}

bool has_long_slices(const Call& call) {
  const Tensor& self = call.self();
  return is_real(self.dtype()) && !same(self.numel(), 0) &&
         self.numel().value() >= kShortestSlice * self.size(wrap_dim(call.arg<int64_t>(1), self)).value();
}

}  // namespace

void add_unique(AddKernel add) { add("unique_dim", {.run = unique_kernel, .accepts = has_long_slices}); }

}  // namespace primref::cpu
