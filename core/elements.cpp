#include <primref/core/elements.h>
#include <primref/core/error.h>

#include <cstring>

namespace primref {

void for_each_position(Sizes shape, llvm::function_ref<void(Position)> visit) {
  const Ints sizes = concrete(shape);
  Ints position(sizes.size(), 0);
  for (int64_t left = product(shape).value(); left > 0; --left) {
    visit(position);
    for (size_t dim = sizes.size(); dim-- > 0 && ++position[dim] == sizes[dim];) position[dim] = 0;
  }
}

Elements::Elements(const Tensor& tensor) : dtype_(tensor.dtype()) {
  if (!tensor.has_data()) fail("{} has no data to read", tensor);
  if (tensor.storage()->device != Device{}) fail("{} is not in host memory", tensor);
  const bool is_empty = same(tensor.numel(), 0);
  first_ = is_empty ? nullptr : tensor.data();
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    steps_.push_back(is_empty || same(tensor.size(dim), 1) ? 0 : tensor.stride(dim).value() * size_of(dtype_));
  }
}

void Elements::assign(Position position, const Elements& source, Position from) const {
  if (dtype_ == source.dtype_) {
    std::memmove(at(position), source.at(from), size_of(dtype_));
  } else if (source.dtype_ == DType::uint64 && !is_exact(dtype_)) {
    // As an int64, the upper half of its range would be negative.
    set(position, source.get<double>(from));
  } else {
    with_wide_type(source.dtype_, [&]<class Wide>(Wide) { set(position, source.get<Wide>(from)); });
  }
}

void copy_elements(const Tensor& target, const Tensor& source) {
  const Elements to(target);
  const Elements from(source);
  for_each_position(target.shape(), [&](Position position) { to.assign(position, from, position); });
}

Tensor make_tensor(DType dtype, Sizes shape, llvm::ArrayRef<Scalar> values) {
  if (!same(product(shape), static_cast<int64_t>(values.size()))) {
    fail(ErrorKind::value, "the shape {} holds {} values, not {}", shape, product(shape), values.size());
  }
  Tensor tensor = Tensor::on_host(dtype, shape);
  for (size_t i = 0; i < values.size(); ++i) store_scalar(tensor.data() + i * size_of(dtype), dtype, values[i]);
  return tensor;
}

}  // namespace primref
