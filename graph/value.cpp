#include <primref/core/error.h>
#include <primref/graph/value.h>

#include <array>

namespace primref {
namespace {

constexpr auto kMemoryFormats =
    std::to_array<std::string_view>({"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"});

}  // namespace

std::string_view describe(MemoryFormat format) { return kMemoryFormats[static_cast<size_t>(format)]; }

MemoryFormat parse_memory_format(std::string_view name) {
  const auto* found = llvm::find(kMemoryFormats, name);
  if (found == kMemoryFormats.end()) {
    fail(ErrorKind::value, "'{}' is not a memory format{}", name, suggestion(name, kMemoryFormats));
  }
  return static_cast<MemoryFormat>(found - kMemoryFormats.begin());
}

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Tensor tensor) noexcept {
  if (tensor) held_.emplace<Tensor>(std::move(tensor));
}
Value::Value(const Condition& condition) : Value(condition.indicator()) {}
Value::Value(List list) noexcept : held_(std::move(list)) {}
Value::Value(std::string text) : held_(std::move(text)) {}
Value::Value(std::string_view text) : held_(std::in_place_type<std::string>, text) {}
Value::Value(const char* text) : held_(std::in_place_type<std::string>, text) {}
Value::Value(DeviceName device) : held_(std::move(device)) {}
Value::Value(LayoutName layout) : held_(std::move(layout)) {}
Value::Value(Subgraph graph) : held_(std::move(graph)) {}

void Value::refuse_type() const { fail(ErrorKind::type, "{} has the wrong type here", *this); }

void Value::for_each_tensor_in(const List& list, llvm::function_ref<void(const Tensor&)> visit) {
  for (const Value& item : list) item.for_each_tensor(visit);
}

void Value::for_each_symbol(llvm::function_ref<void(const Size&)> visit) const {
  if (const Size* size = expression_if()) size->for_each_symbol(visit);
  if (const auto* list = get_if<List>()) {
    for (const Value& item : *list) item.for_each_symbol(visit);
  }
}

bool Value::any_tensor(llvm::function_ref<bool(const Tensor&)> holds) const {
  if (const auto* tensor = get_if<Tensor>()) return holds(*tensor);
  const auto* list = get_if<List>();
  return list != nullptr && llvm::any_of(*list, [&](const Value& item) { return item.any_tensor(holds); });
}

Value Value::map(llvm::function_ref<Tensor(const Tensor&)> tensor) const {
  return map_expressions(tensor, std::identity());
}

Value Value::map(llvm::function_ref<Tensor(const Tensor&)> tensor, llvm::function_ref<Size(const Size&)> symbol) const {
  return map_expressions(tensor, [&](const Size& size) { return size.substitute(symbol); });
}

Value Value::map_expressions(llvm::function_ref<Tensor(const Tensor&)> tensor,
                             llvm::function_ref<Size(const Size&)> expression) const {
  if (const auto* held = get_if<Tensor>()) return tensor(*held);
  if (const Size* size = expression_if()) return Scalar::decode(get<Scalar>().category(), expression(*size));
  const auto* list = get_if<List>();
  if (list == nullptr) return *this;
  List items;
  items.reserve(list->size());
  for (const Value& item : *list) items.push_back(item.map_expressions(tensor, expression));
  return items;
}

std::string describe(const Value& value, llvm::function_ref<std::string(const Tensor&)> name) {
  if (const auto* tensor = value.get_if<Tensor>()) return name(*tensor);
  if (const auto* scalar = value.get_if<Scalar>()) return describe(*scalar);
  if (const auto* list = value.get_if<Value::List>()) {
    return "[" + joined(*list, ", ", [&](const Value& item) { return describe(item, name); }) + "]";
  }
  if (const auto* text = value.get_if<std::string>()) return fmt::format("{:?}", *text);
  if (const auto* dtype = value.get_if<DType>()) return std::string(describe(*dtype));
  if (const auto* format = value.get_if<MemoryFormat>()) return std::string(describe(*format));
  if (const auto* device = value.get_if<DeviceName>()) return device->name;
  if (const auto* layout = value.get_if<LayoutName>()) return layout->name;
  return value.is_none() ? "None" : "<graph>";
}

std::string describe(const Value& value) {
  return describe(value, [](const Tensor& tensor) { return describe(tensor); });
}

template Value Value::list_of(llvm::ArrayRef<int64_t>);
template Value Value::list_of(llvm::ArrayRef<Size>);
template Value Value::list_of(llvm::ArrayRef<Tensor>);
template Size unpack(const Value&);
template Ints unpack(const Value&);
template Shape unpack(const Value&);
template Tensors unpack(const Value&);
template std::optional<Ints> unpack(const Value&);
template std::optional<Shape> unpack(const Value&);

}  // namespace primref

template class std::vector<primref::Value>;
template void llvm::SmallVectorTemplateBase<primref::Value>::grow(size_t);
template auto llvm::SmallVectorImpl<primref::Value>::operator=(const SmallVectorImpl&) -> SmallVectorImpl&;
template auto llvm::SmallVectorImpl<primref::Value>::operator=(SmallVectorImpl&&) -> SmallVectorImpl&;
