#pragma once

#include <primref/core/scalar.h>
#include <primref/core/tensor.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace primref {

struct Graph;

enum class MemoryFormat : uint8_t { contiguous_format, preserve_format, channels_last, channels_last_3d };
std::string_view describe(MemoryFormat format);
MemoryFormat parse_memory_format(std::string_view name);

// Graphs carry these two for other tools. Where a tensor lives is the backend's choice, and all are strided.
struct DeviceName {
  std::string name;
};
struct LayoutName {
  std::string name;
};

/// An op's argument or result. The default is None.
class Value {
 public:
  using List = std::vector<Value>;
  using Subgraph = std::shared_ptr<const Graph>;

  // Most of these are out of line, because a variant's copies and destructor are slow to compile.
  Value() = default;
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  // NOLINTBEGIN(google-explicit-constructor)
  Value(std::nullopt_t) {}
  Value(Tensor tensor) noexcept;
  template <std::convertible_to<Scalar> Number>
  Value(Number number) : held_(std::in_place_type<Scalar>, std::move(number)) {}
  Value(const Condition& condition);
  Value(List list) noexcept;
  template <class T>
  Value(llvm::ArrayRef<T> items) : Value(list_of(items)) {}
  template <class T, unsigned N>
  Value(const llvm::SmallVector<T, N>& items) : Value(list_of<T>(items)) {}
  template <class T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  Value(DType dtype) : held_(dtype) {}
  Value(MemoryFormat format) : held_(format) {}
  Value(DeviceName device);
  Value(LayoutName layout);
  Value(Subgraph graph);
  // NOLINTEND(google-explicit-constructor)

  bool is_none() const { return held_.index() == 0; }
  /// Null unless the value is a T.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&held_);
  }
  /// An error unless the value is a T.
  template <class T>
  const T& get() const {
    const T* held = get_if<T>();
    if (held == nullptr) refuse_type();
    return *held;
  }
  const Tensor& tensor() const { return get<Tensor>(); }
  /// Null unless the value is an integer.
  const Size* size_if() const { return get_if<Scalar>() != nullptr ? get<Scalar>().integer() : nullptr; }
  /// Null unless the value is a symbolic number, of any category.
  const Size* expression_if() const { return get_if<Scalar>() != nullptr ? get<Scalar>().expression() : nullptr; }

  /// Visits the value, or the items of a list.
  void for_each_tensor(llvm::function_ref<void(const Tensor&)> visit) const {
    if (const auto* tensor = get_if<Tensor>()) return visit(*tensor);
    if (const auto* list = get_if<List>()) for_each_tensor_in(*list, visit);
  }
  bool any_tensor(llvm::function_ref<bool(const Tensor&)> holds) const;
  /// Visits the symbols of numbers, not those in tensors' shapes.
  void for_each_symbol(llvm::function_ref<void(const Size&)> visit) const;
  /// A copy with each tensor replaced.
  Value map(llvm::function_ref<Tensor(const Tensor&)> tensor) const;
  /// A copy with each tensor and each symbol replaced.
  Value map(llvm::function_ref<Tensor(const Tensor&)> tensor, llvm::function_ref<Size(const Size&)> symbol) const;
  /// A copy with each tensor and each symbolic number's whole expression replaced.
  Value map_expressions(llvm::function_ref<Tensor(const Tensor&)> tensor,
                        llvm::function_ref<Size(const Size&)> expression) const;

 private:
  template <class T>
  static Value list_of(llvm::ArrayRef<T> items);
  static void for_each_tensor_in(const List& list, llvm::function_ref<void(const Tensor&)> visit);
  [[noreturn]] void refuse_type() const;

  std::variant<std::monostate, Tensor, Scalar, List, std::string, DType, MemoryFormat, DeviceName, LayoutName, Subgraph>
      held_;
};

template <class T>
Value Value::list_of(llvm::ArrayRef<T> items) {
  return List(items.begin(), items.end());
}

using Args = std::vector<Value>;
using Kwargs = std::vector<std::pair<std::string, Value>>;
/// A tuple or a list of tensors is spread over several results.
using Results = llvm::SmallVector<Value, 1>;

/// As Python would show it, with `name` for each tensor.
std::string describe(const Value& value, llvm::function_ref<std::string(const Tensor&)> name);
std::string describe(const Value& value);

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

/// The value as the C++ type that an op's function takes. None gives an absent Tensor or an empty optional.
template <class T>
T unpack(const Value& value) {
  if constexpr (std::is_same_v<T, Value>) {
    return value;
  } else if constexpr (kIsOptional<T>) {
    return value.is_none() ? T() : T(unpack<typename T::value_type>(value));
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return value.is_none() ? Tensor() : value.tensor();
  } else if constexpr (std::is_same_v<T, Size>) {
    const auto& number = value.get<Scalar>();
    if (const Size* size = number.integer()) return *size;
    return number.category() == Category::boolean ? number.encoded() : Size(number.as<int64_t>());
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value.get<Scalar>().as<T>();
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return value.get<std::string>();
  } else if constexpr (requires { typename T::value_type; }) {
    T items;
    for (const Value& item : value.get<Value::List>()) items.push_back(unpack<typename T::value_type>(item));
    return items;
  } else {
    return value.get<T>();
  }
}

// Compiled once, in value.cpp.
extern template Value Value::list_of(llvm::ArrayRef<int64_t>);
extern template Value Value::list_of(llvm::ArrayRef<Size>);
extern template Value Value::list_of(llvm::ArrayRef<Tensor>);
extern template Size unpack(const Value&);
extern template Ints unpack(const Value&);
extern template Shape unpack(const Value&);
extern template Tensors unpack(const Value&);
extern template std::optional<Ints> unpack(const Value&);
extern template std::optional<Shape> unpack(const Value&);

}  // namespace primref

extern template class std::vector<primref::Value>;
extern template void llvm::SmallVectorTemplateBase<primref::Value>::grow(size_t);
extern template auto llvm::SmallVectorImpl<primref::Value>::operator=(const SmallVectorImpl&) -> SmallVectorImpl&;
extern template auto llvm::SmallVectorImpl<primref::Value>::operator=(SmallVectorImpl&&) -> SmallVectorImpl&;
