#include <primref/core/elements.h>
#include <primref/refs/refs.h>

#include "targets.h"

namespace primref::fuzz {
namespace {

/// Each byte is one choice, and a choice of 0 is the most ordinary one.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {}

  int64_t below(size_t limit) {
    if (rest_.empty()) return 0;
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return static_cast<int64_t>(byte % limit);
  }

  Value argument(const Parameter& parameter) {
    if (parameter.default_value && below(2) == 0) return *parameter.default_value;
    if (parameter.is_optional && below(4) == 3) return {};
    if (!parameter.is_list) return item(parameter);
    Value::List items((below(5) + 1) % 5);
    for (Value& value : items) value = parameter.has_optional_items && below(4) == 3 ? Value() : item(parameter);
    return items;
  }

 private:
  template <class T>
  T among(std::initializer_list<T> options) {
    return std::data(options)[below(options.size())];
  }

  int64_t integer() {
    if (below(8) < 7) return among<int64_t>({1, 0, 2, -1, 3, -2, 4, 5, -3, 64, 65});
    return among<int64_t>(
        {INT32_MAX, INT32_MIN, INT64_C(1) << 32, INT64_C(1) << 62, INT64_MAX, INT64_MAX - 1, INT64_MIN, -INT64_MAX});
  }
  double real() { return among<double>({1, 0, 0.5, -1, 2.5, 1e-30, 1e10, 1e300, -1e300, INFINITY, -INFINITY, NAN}); }
  DType dtype() {
    return below(4) < 3 ? among({DType::float32, DType::int64, DType::int32, DType::boolean})
                        : all_dtypes()[below(all_dtypes().size())];
  }

  Scalar number() {
    const int64_t kind = below(8);
    if (kind < 6) return kind < 3 ? Scalar(integer()) : Scalar(real());
    return kind == 6 ? Scalar(below(2) == 0) : Scalar(Complex{real(), real()});
  }

  /// Most ops want operands that are alike.
  Tensor tensor() {
    if (last_ && below(16) == 15) return last_;
    const DType type = last_ && below(2) == 0 ? last_.dtype() : dtype();
    Shape shape = last_ ? last_.shape() : Shape();
    if (!last_ || below(2) == 1) {
      shape.resize((below(6) + 2) % 6);
      for (Size& size : shape) size = among<int64_t>({2, 1, 3, 0, 4});
    }
    Shape strides = contiguous_strides(shape);
    if (below(4) == 3) {
      for (Size& stride : strides) stride = below(9);
    }
    const int64_t count = Tensor::fresh(type, shape, strides).span().value();
    const std::array values{is_exact(type) ? Scalar(integer()) : Scalar(real()), Scalar(0), Scalar(below(3))};
    std::vector<Scalar> elements;
    for (int64_t i = 0; i < count; ++i) elements.push_back(values[i % values.size()]);
    return last_ = make_tensor(type, Size(count), elements).view(shape, strides, 0);
  }

  Value item(const Parameter& parameter) {
    using Type = Parameter::Type;
    switch (parameter.type) {
      case Type::tensor:
        return tensor();
      case Type::integer:
        return integer();
      case Type::real:
        return real();
      case Type::boolean:
        return below(2) == 1;
      case Type::text:
        return among({"sum",   "prod", "mean",     "amax",      "amin",      "add",      "multiply", "floor", "trunc",
                      "tanh",  "none", "constant", "reflect",   "replicate", "circular", "same",     "valid", "left",
                      "right", "ij",   "xy",       "ij,jk->ik", "...i,i...", "ii",       "a,->",     ""});
      case Type::dtype:
        return dtype();
      case Type::layout:
        return LayoutName{"strided"};
      case Type::device:
        return DeviceName{"cpu"};
      case Type::memory_format:
        return static_cast<MemoryFormat>(below(4));
      default:
        return number();
    }
  }

  std::string_view rest_;
  Tensor last_;
};

}  // namespace

Invocation draw_call(std::string_view choices) {
  // The op goes by its name, so that an input keeps its meaning when ops are added.
  const auto [name, rest] = llvm::StringRef(choices).split(' ');
  const Op* op = builtin_ops().find(name);
  if (op == nullptr) fail("there is no such op");
  Choices draw(rest);
  Args args;
  for (const Parameter& parameter : op->signature.parameters) args.push_back(draw.argument(parameter));
  return Invocation::of(*op, std::move(args));
}

}  // namespace primref::fuzz
