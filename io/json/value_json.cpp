#include <primref/core/elements.h>
#include <primref/io/value_json.h>

#include "graph_sizes.h"

namespace primref {
namespace {

double read_real(const Json& json) {
  if (!json.is_string()) return json.number().as<double>();
  if (json.string() == "nan") return NAN;
  if (json.string() != "inf" && json.string() != "-inf")
    json.refuse(R"(expected a number, "nan", "inf" or "-inf", found {})", json.text());
  return json.string() == "inf" ? INFINITY : -INFINITY;
}

std::string real_json(double value) {
  if (std::isnan(value)) return "\"nan\"";
  return std::isinf(value) ? json_string(describe(Scalar(value))) : describe(Scalar(value));
}

}  // namespace

Scalar read_element(const Json& json) {
  if (json.is_boolean()) return json.boolean();
  if (json.is_number()) return json.number();
  if (!json.is_list()) return read_real(json);
  const std::vector<Json> parts = json.items();
  if (parts.size() != 2) json.refuse("a complex number is [re, im], and a tensor's data is one flat list");
  return Complex(read_real(parts[0]), read_real(parts[1]));
}

std::string element_json(const Scalar& element) {
  switch (element.category()) {
    case Category::boolean:
      return json_boolean(element.as<bool>());
    case Category::integer:
      return describe(element);
    case Category::floating:
      return real_json(element.as<double>());
    default:
      return fmt::format("[{},{}]", real_json(element.as<Complex>().real()), real_json(element.as<Complex>().imag()));
  }
}

Tensor read_tensor_data(const Json& json) {
  const DType dtype = read_dtype(json["dtype"]);
  Shape shape;
  for (const Json& size : json["shape"].items()) shape.push_back(size.integer());
  std::vector<Scalar> values;
  for (const Json& item : json["data"].items()) {
    const Scalar& value = values.emplace_back(read_element(item));
    const bool is_kept =
        !is_exact(dtype) || dtype == DType::uint64 || value.cast_to(dtype).as<Complex>() == value.as<Complex>();
    if (!is_kept || (!is_complex(dtype) && value.as<Complex>().imag() != 0))
      item.refuse("{} cannot hold {}", dtype, value);
  }
  return json.here([&] { return make_tensor(dtype, shape, values); });
}

std::string data_json(const Tensor& tensor) {
  std::string text;
  const Elements elements(tensor);
  for_each_position(tensor.shape(), [&](Position at) { text += element_json(elements.scalar(at)) + ","; });
  return fmt::format("[{}]", std::string_view(llvm::StringRef(text).rtrim(',')));
}

DType read_dtype(const Json& json) {
  const std::string& name = json.string();
  return json.here([&] { return parse_dtype(name); });
}

std::string size_json(const Size& size) { return size.is_concrete() ? describe(size) : json_string(brief(size)); }

Value read_value(const Json& json, llvm::function_ref<Value(const Json&)> other) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.boolean();
  if (json.is_number()) return json.number().integer() != nullptr ? Scalar(json.integer()) : json.number();
  if (json.is_string()) return json.string();
  if (json.is_list()) {
    Value::List items;
    for (const Json& item : json.items()) items.push_back(read_value(item, other));
    return items;
  }
  if (const auto real = json.find("float")) return read_real(*real);
  if (const auto complex = json.find("complex")) return read_element(*complex).as<Complex>();
  if (const auto dtype = json.find("scalar_type")) return read_dtype(*dtype);
  if (json.find("dtype")) return other(json);
  if (const auto layout = json.find("layout")) return LayoutName{layout->string()};
  if (const auto device = json.find("device")) return DeviceName{device->string()};
  if (const auto format = json.find("memory_format")) {
    const std::string& name = format->string();
    return format->here([&] { return parse_memory_format(name); });
  }
  return other(json);
}

std::string value_json(const Value& value, llvm::function_ref<std::string(const Value&)> other) {
  if (const auto* number = value.get_if<Scalar>()) {
    if (!number->is_concrete()) return number_members(*number).text();
    if (number->category() <= Category::integer) return element_json(*number);
    return json_tagged(number->category() == Category::floating ? "float" : "complex", element_json(*number));
  }
  if (const auto* list = value.get_if<Value::List>())
    return json_list(*list, [&](const Value& item) { return value_json(item, other); });
  if (const auto* text = value.get_if<std::string>()) return json_string(*text);
  const auto named = [&](std::string_view tag) { return json_tagged(tag, json_string(describe(value))); };
  if (value.get_if<DType>() != nullptr) return named("scalar_type");
  if (value.get_if<MemoryFormat>() != nullptr) return named("memory_format");
  if (value.get_if<LayoutName>() != nullptr) return named("layout");
  if (value.get_if<DeviceName>() != nullptr) return named("device");
  return value.is_none() ? "null" : other(value);
}

}  // namespace primref
