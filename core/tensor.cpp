#include <primref/core/error.h>
#include <primref/core/tensor.h>

#include <algorithm>

namespace primref {

Tensor::Tensor(DType dtype, Shape shape, Shape strides, Size offset, std::shared_ptr<Storage> storage)
    : Tensor(make(dtype, std::move(shape), std::move(strides), std::move(offset), std::move(storage))) {}

Tensor Tensor::make(DType dtype, Shape&& shape, Shape&& strides, Size offset, std::shared_ptr<Storage> storage) {
  if (shape.size() > kMaxRank) fail("a tensor has at most {} dims, not {}", kMaxRank, shape.size());
  if (shape.size() != strides.size()) fail("the shape {} and the strides {} differ in length", shape, strides);
  bool is_concrete = true;
  const auto is_negative = [&](const Size& size) {
    is_concrete = is_concrete && size.is_concrete();
    return size.range().high < 0;
  };
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (is_negative(shape[dim])) fail("the shape {} has a negative size", shape);
    if (is_negative(strides[dim])) fail("the strides {} have a negative step", strides);
  }
  if (is_negative(offset)) fail("the storage offset {} is negative", offset);
  auto fields = std::make_unique_for_overwrite<Fields>();
  fields->dtype = dtype;
  fields->is_concrete = is_concrete;
  fields->numel = product(shape);
  fields->shape = std::move(shape);
  fields->strides = std::move(strides);
  fields->offset = std::move(offset);
  fields->storage = std::move(storage);
  Tensor tensor;
  tensor.fields_ = fields.release();
  return tensor;
}

void Tensor::release(const Fields* fields) noexcept {
  if (fields->handles.fetch_sub(1, std::memory_order_acq_rel) == 1) delete fields;
}

Tensor Tensor::fresh(DType dtype, Sizes shape, Shape strides) {
  return make(dtype, to_shape(shape), std::move(strides), 0, std::make_shared<Storage>());
}

Tensor Tensor::fresh(DType dtype, Sizes shape) { return fresh(dtype, shape, contiguous_strides(shape)); }

Tensor Tensor::on_host(DType dtype, Sizes shape) {
  Tensor tensor = fresh(dtype, shape);
  *tensor.storage() = Storage::on_host(tensor.bytes_needed());
  return tensor;
}

Tensor Tensor::view(Shape shape, Shape strides, Size offset) const {
  return make(dtype(), std::move(shape), std::move(strides), std::move(offset), storage());
}

Tensor Tensor::alias() const { return view(shape(), strides(), offset()); }

Size Tensor::span() const {
  if (same(numel(), 0)) return 0;
  Size last = 0;
  for (int64_t dim = 0; dim < rank(); ++dim) last += (shape()[dim] - 1) * strides()[dim];
  return last + 1;
}

int64_t Tensor::bytes_needed() const { return same(numel(), 0) ? 0 : ((offset() + span()) * size_of(dtype())).value(); }

std::string describe(const Tensor& tensor) {
  return tensor ? fmt::format("{}{}", tensor.dtype(), tensor.shape()) : "None";
}

bool same_layout(const Tensor& a, const Tensor& b) {
  return a.id() == b.id() || (a.dtype() == b.dtype() && same(a.shape(), b.shape()) && same(a.strides(), b.strides()) &&
                              same(a.offset(), b.offset()));
}

bool has_strides(const Tensor& tensor, Sizes strides) {
  if (same(tensor.numel(), 0)) return true;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.size(dim).range().high > 1 && !same(tensor.stride(dim), strides[dim])) return false;
  }
  return true;
}

bool is_contiguous(const Tensor& tensor) {
  if (same(tensor.numel(), 0)) return true;
  Size step = 1;
  for (int64_t dim = tensor.rank(); dim-- > 0; step *= tensor.shape()[dim]) {
    if (tensor.shape()[dim].range().high > 1 && !same(tensor.strides()[dim], step)) return false;
  }
  return true;
}

std::optional<Ints> dense_order(const Tensor& tensor) {
  Ints order = iota(tensor.rank());
  if (is_contiguous(tensor)) return order;
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return tensor.stride(a).typical() > tensor.stride(b).typical(); });
  if (has_strides(tensor, dense_strides(tensor.shape(), order))) return order;
  return std::nullopt;
}

bool is_expanded(const Tensor& tensor) {
  if (same(tensor.numel(), 0)) return false;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (same(tensor.stride(dim), 0) && tensor.size(dim).range().high > 1) return true;
  }
  return false;
}

}  // namespace primref

template void llvm::SmallVectorTemplateBase<primref::Tensor>::grow(size_t);
template auto llvm::SmallVectorImpl<primref::Tensor>::operator=(const SmallVectorImpl&) -> SmallVectorImpl&;
template auto llvm::SmallVectorImpl<primref::Tensor>::operator=(SmallVectorImpl&&) -> SmallVectorImpl&;
