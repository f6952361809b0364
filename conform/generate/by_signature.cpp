// Draws a call of any op from its parameters' types and names, and from its kind.
#include "calls.h"

namespace primref {
namespace {

using Type = Parameter::Type;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return llvm::is_contained(names, name);
}

bool names_a_dim(llvm::StringRef name) {
  return name.contains("dim") || name.contains("axis") || name == "source" || name == "destination";
}

/// Whether a flag may be drawn at random. False for hints that change nothing, and for promises that random data would
/// break.
bool is_free_flag(llvm::StringRef name) {
  return !is_among(name, {"non_blocking", "pin_memory", "cudnn_enable", "cudnn_enabled", "implicit", "half_to_float",
                          "assume_unique", "sorted"});
}

class SignatureDraw {
 public:
  SignatureDraw(Draw& d, const Op& op, const Kwargs& chosen) : d_(d), op_(op), chosen_(chosen) {
    for (const Parameter& parameter : op.signature.parameters) {
      const Value* given = chosen_for(parameter);
      if (given == nullptr || given->get_if<Tensor>() == nullptr) continue;
      shape_ = sizes_of(given->tensor());
      dtype_ = given->tensor().dtype();
      has_first_ = true;
      return;
    }
    shape_ = d.shape(0, op.kind == OpKind::view || op.copies_view != nullptr ? 4 : 3);
    dtype_ = d.dtype();
  }

  Args arguments() {
    Args args;
    for (const Parameter& parameter : op_.signature.parameters) {
      const Value* given = chosen_for(parameter);
      args.push_back(given != nullptr ? *given : argument(parameter));
    }
    return args;
  }

 private:
  const Value* chosen_for(const Parameter& parameter) const {
    const auto found = llvm::find_if(chosen_, [&](const auto& entry) { return entry.first == parameter.name; });
    return found != chosen_.end() ? &found->second : nullptr;
  }

  Value argument(const Parameter& parameter) {
    const Value usual = parameter.default_value.value_or(Value());
    const bool has_usual = parameter.default_value || parameter.is_optional;
    if (has_usual && d_.chance(parameter.type == Type::boolean ? 0 : parameter.type == Type::dtype ? 0.5 : 0.35))
      return usual;
    switch (parameter.type) {
      case Type::tensor:
        return parameter.is_list ? Value(tensors()) : Value(tensor(parameter));
      case Type::integer:
        return parameter.is_list ? Value(integers(parameter)) : Value(integer(parameter));
      case Type::real:
        return parameter.is_list ? usual : Value(d_.one_of({0.1, 0.25, 0.5, 1.0, 1e-3}));
      case Type::boolean:
        return is_free_flag(parameter.name) ? Value(d_.chance(0.5)) : has_usual ? usual : Value(false);
      case Type::scalar:
        d_.tame();
        return d_.number(dtype_);
      case Type::text:
        return text(parameter);
      case Type::dtype:
        return d_.dtype(op_.kind == OpKind::reduction ? category(dtype_) : Category::boolean);
      case Type::device:
        return has_usual ? usual : Value(DeviceName{"cpu"});
      case Type::memory_format:
        return d_.one_of(
            {MemoryFormat::contiguous_format, MemoryFormat::preserve_format,
             shape_.size() == 4 || d_.slips() ? MemoryFormat::channels_last : MemoryFormat::contiguous_format});
      default:
        return usual;
    }
  }

  /// The first tensor argument gets the whole shape, and later ones get shapes that broadcast to that shape.
  Tensor tensor(const Parameter& parameter) {
    if (parameter.name == "condition") return d_.mask(d_.narrower(shape_));
    if (!std::exchange(has_first_, true)) return op_.mutates() ? d_.target(shape_, dtype_) : d_.tensor(shape_, dtype_);
    const DType dtype = d_.chance(0.2) ? d_.dtype() : dtype_;
    return d_.tensor(d_.narrower(shape_), dtype);
  }

  Tensors tensors() {
    Tensors all{d_.tensor(shape_, dtype_)};
    for (int64_t more = d_.between(0, 2); more > 0; --more) {
      const DType dtype = d_.chance(0.15) ? d_.dtype() : dtype_;
      all.push_back(d_.tensor(d_.near(shape_), dtype));
    }
    return all;
  }

  int64_t integer(const Parameter& parameter) {
    if (names_a_dim(parameter.name)) return d_.dim(std::ssize(shape_));
    const bool is_signed = is_among(parameter.name, {"offset", "diagonal", "decimals", "start", "k"});
    return is_signed || d_.slips() ? d_.between(-2, 3) : d_.small_size();
  }

  Ints integers(const Parameter& parameter) {
    if (names_a_dim(parameter.name)) return d_.dims(std::ssize(shape_));
    Ints sizes(parameter.repeats > 1 ? parameter.repeats : d_.between(0, 3));
    for (int64_t& size : sizes) size = d_.slips() ? -2 : d_.small_size();
    return sizes;
  }

  Value text(const Parameter& parameter) {
    if (d_.slips()) return "other";
    if (parameter.name == "rounding_mode") return d_.one_of({"floor", "trunc"});
    if (parameter.name == "approximate") return d_.one_of({"none", "tanh"});
    if (parameter.name == "indexing") return d_.one_of({"ij", "xy"});
    if (parameter.name == "side") return d_.one_of({"left", "right"});
    return parameter.default_value.value_or("it does not hold");
  }

  Draw& d_;
  const Op& op_;
  const Kwargs& chosen_;
  Ints shape_;
  DType dtype_ = DType::float32;
  bool has_first_ = false;
};

}  // namespace

Args by_signature(Draw& d, const Op& op, const Kwargs& chosen) { return SignatureDraw(d, op, chosen).arguments(); }

}  // namespace primref
