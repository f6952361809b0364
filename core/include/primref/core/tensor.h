// A strided window on a shared storage. Ops are not members: they go through a builder.
//
//   const Tensor matrix = Tensor::on_host(DType::float32, {2, 3});
//   const Tensor transposed = matrix.view({3, 2}, {1, 3}, 0);
#pragma once

#include <primref/core/shape.h>
#include <primref/core/storage.h>

#include <atomic>
#include <optional>
#include <utility>

namespace primref {

/// A strided window onto a storage. It is a cheap handle, and its dtype and layout never change. The same type
/// serves as a value in a graph, where the storage has no bytes and sizes may be symbolic.
class Tensor {
 public:
  /// The absent tensor: an optional argument or an entry of an index list that was left out.
  Tensor() = default;
  Tensor(DType dtype, Shape shape, Shape strides, Size offset, std::shared_ptr<Storage> storage);

  Tensor(const Tensor& other) noexcept : fields_(other.fields_) {
    if (fields_ != nullptr) fields_->handles.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept : fields_(std::exchange(other.fields_, nullptr)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(fields_, other.fields_);
    return *this;
  }
  ~Tensor() {
    if (fields_ != nullptr) release(fields_);
  }

  /// A tensor on a new storage without bytes.
  static Tensor fresh(DType dtype, Sizes shape, Shape strides);
  static Tensor fresh(DType dtype, Sizes shape);
  /// A contiguous tensor in uninitialised host memory.
  static Tensor on_host(DType dtype, Sizes shape);

  /// Another window onto the same storage.
  Tensor view(Shape shape, Shape strides, Size offset) const;
  /// The same window as a new value.
  Tensor alias() const;

  explicit operator bool() const { return fields_ != nullptr; }
  /// Equal for copies of one handle, and for nothing else.
  const void* id() const { return fields_; }

  DType dtype() const { return fields_->dtype; }
  const Shape& shape() const { return fields_->shape; }
  const Shape& strides() const { return fields_->strides; }
  /// In elements, as strides are.
  const Size& offset() const { return fields_->offset; }
  const Size& numel() const { return fields_->numel; }
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  /// A 0-dim tensor answers as a tensor of one element would, as ATen's indexing ops see it.
  Size size(int64_t dim) const { return rank() == 0 ? 1 : shape()[dim]; }
  Size stride(int64_t dim) const { return rank() == 0 ? 1 : strides()[dim]; }

  const std::shared_ptr<Storage>& storage() const { return fields_->storage; }
  bool shares_storage(const Tensor& other) const { return storage() == other.storage(); }
  bool has_data() const { return storage()->data != nullptr; }
  /// The first element.
  std::byte* data() const { return storage()->data.get() + offset().value() * size_of(dtype()); }
  template <class T>
  T* data_as() const {
    return reinterpret_cast<T*>(data());
  }

  bool is_concrete() const { return fields_->is_concrete; }
  /// How many elements of the storage lie from the first element to the last.
  Size span() const;
  /// How large the storage must be.
  int64_t bytes_needed() const;

 private:
  struct Fields {
    mutable std::atomic<int> handles = 1;
    DType dtype;
    bool is_concrete;
    Shape shape;
    Shape strides;
    Size offset;
    Size numel;
    std::shared_ptr<Storage> storage;
  };
  /// The constructor's work, without the cost of moving each list into a parameter.
  static Tensor make(DType dtype, Shape&& shape, Shape&& strides, Size offset, std::shared_ptr<Storage> storage);
  /// Out of line, because a copy wherever a handle ends is slow to compile.
  static void release(const Fields* fields) noexcept;

  const Fields* fields_ = nullptr;
};

using Tensors = llvm::SmallVector<Tensor, 4>;

/// "float32[10, 4]".
std::string describe(const Tensor& tensor);

/// Whether both have the same dtype, shape, strides and offset, whatever their storages.
bool same_layout(const Tensor& a, const Tensor& b);

// Layouts are judged only where they matter: on dimensions longer than 1 of tensors that are not empty.

bool has_strides(const Tensor& tensor, Sizes strides);
bool is_contiguous(const Tensor& tensor);
/// The dimensions from outermost to innermost, if the elements fill a block without gaps or repeats.
std::optional<Ints> dense_order(const Tensor& tensor);
/// Whether a dimension has stride 0, as `expand` makes it.
bool is_expanded(const Tensor& tensor);

}  // namespace primref

// Compiled once, in tensor.cpp.
extern template void llvm::SmallVectorTemplateBase<primref::Tensor>::grow(size_t);
extern template auto llvm::SmallVectorImpl<primref::Tensor>::operator=(const SmallVectorImpl&) -> SmallVectorImpl&;
extern template auto llvm::SmallVectorImpl<primref::Tensor>::operator=(SmallVectorImpl&&) -> SmallVectorImpl&;
