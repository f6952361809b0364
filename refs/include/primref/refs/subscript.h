// Python's `x[key]` and `x[key] = value`, parsed once for C++, Python and tracing.
#pragma once

#include <primref/graph/builder.h>

namespace primref {

/// A new axis in a key, and an open end in a Slice.
inline constexpr std::nullopt_t None = std::nullopt;

struct EllipsisType {};
inline constexpr EllipsisType Ellipsis{};

struct Slice {
  explicit Slice(std::optional<Size> start = None, std::optional<Size> stop = None, std::optional<Size> step = None)
      : start(std::move(start)), stop(std::move(stop)), step(std::move(step)) {}

  std::optional<Size> start;
  std::optional<Size> stop;
  std::optional<Size> step;
};

/// One item of a key.
class Subscript {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Subscript(std::nullopt_t /*new_axis*/) {}
  Subscript(EllipsisType ellipsis) : held_(ellipsis) {}
  template <std::integral Integer>
  Subscript(Integer value) : held_(std::conditional_t<std::is_same_v<Integer, bool>, bool, Size>(value)) {}
  Subscript(Size position) : held_(std::move(position)) {}
  Subscript(Slice slice) : held_(std::move(slice)) {}
  Subscript(Tensor index) : held_(std::move(index)) {}
  // NOLINTEND(google-explicit-constructor)

  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&held_);
  }

 private:
  std::variant<std::monostate, EllipsisType, bool, Size, Slice, Tensor> held_;
};

using Key = llvm::ArrayRef<Subscript>;

/// Always a new value: a view if the key holds no bools and no tensors but 0-dim integer ones, else a copy.
Tensor get_item(Builder& b, const Tensor& self, Key key);
/// `value` is a tensor or a number.
void set_item(Builder& b, const Tensor& self, Key key, const Value& value);

}  // namespace primref
