#include "syntax.h"

#include <llvm/Support/ConvertUTF.h>

#include <protozero/pbf_builder.hpp>

namespace primref::onnx {
namespace {

// The fields of the messages in onnx.proto.
// clang-format off
using Tag = protozero::pbf_tag_type;
enum class ModelField : Tag { ir_version = 1, producer_name = 2, graph = 7, opset_import = 8 };
enum class OpsetField : Tag { domain = 1, version = 2 };
enum class GraphField : Tag { node = 1, name = 2, initializer = 5, input = 11, output = 12 };
enum class NodeField : Tag { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, metadata_props = 9 };
enum class AttributeField : Tag { name = 1, f = 2, i = 3, s = 4, g = 6, ints = 8, strings = 9, type = 20 };
enum class TensorField : Tag { dims = 1, data_type = 2, name = 8, raw_data = 9, external_data = 13, data_location = 14 };
enum class ValueInfoField : Tag { name = 1, type = 2 };
enum class TypeField : Tag { tensor_type = 1 };
enum class TensorTypeField : Tag { elem_type = 1, shape = 2 };
enum class ShapeField : Tag { dim = 1 };
enum class DimField : Tag { value = 1, param = 2 };
enum class EntryField : Tag { key = 1, value = 2 };
// clang-format on

/// The `AttributeType` of each alternative of `Attribute::value`.
constexpr std::array kAttributeTypes{2, 1, 3, 7, 8, 5};
constexpr int kExternalLocation = 1;

template <class Field>
using Message = protozero::pbf_builder<Field>;

std::string as_utf8(std::string_view text) {
  const auto* start = reinterpret_cast<const llvm::UTF8*>(text.data());
  const bool is_valid = llvm::isLegalUTF8String(&start, start + text.size()) != 0;
  std::string valid(text);
  // A 0 would cut the text short, since runtimes hand names on as C strings.
  std::ranges::replace_if(
      valid, [&](unsigned char byte) { return byte == 0 || (byte > 0x7f && !is_valid); }, '?');
  return valid;
}

template <class Field>
void add_entry(Message<Field>& message, Field field, std::string_view key, std::string_view value) {
  Message<EntryField> entry(message, field);
  entry.add_string(EntryField::key, std::string(key));
  entry.add_string(EntryField::value, as_utf8(value));
}

/// What comes before the contents of a field of bytes, or of a message.
template <class Field>
std::string field_header(Field field, int64_t bytes) {
  std::string header;
  const auto wire_type = static_cast<Tag>(protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&header, static_cast<Tag>(field) << 3U | wire_type);
  protozero::add_varint_to_buffer(&header, bytes);
  return header;
}

}  // namespace

bool is_live(const Operation& operation, const llvm::DenseSet<int64_t>& live) {
  return llvm::any_of(operation.outputs, [&](int64_t id) { return live.contains(id); });
}

void remove_dead_operations(Body& body, llvm::DenseSet<int64_t>& live) {
  for (const Ssa& output : body.outputs) live.insert(output.id);
  for (Operation& operation : llvm::reverse(body.operations)) {
    if (!is_live(operation, live)) continue;
    live.insert(operation.inputs.begin(), operation.inputs.end());
    for (const Attribute& attribute : operation.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<Body>>(&attribute.value))
        remove_dead_operations(**inner, live);
    }
  }
  std::erase_if(body.operations, [&](const Operation& operation) { return !is_live(operation, live); });
}

int64_t code_of(DType dtype) {
  using enum DType;
  static const std::map<DType, int64_t> kCodes{
      {float32, 1},      {uint8, 2},           {int8, 3},      {uint16, 4},         {int16, 5},
      {int32, 6},        {int64, 7},           {boolean, 9},   {float16, 10},       {float64, 11},
      {uint32, 12},      {uint64, 13},         {bfloat16, 16}, {float8_e4m3fn, 17}, {float8_e4m3fnuz, 18},
      {float8_e5m2, 19}, {float8_e5m2fnuz, 20}};
  const auto found = kCodes.find(dtype);
  if (found == kCodes.end()) fail(ErrorKind::unsupported, "{} cannot be written to ONNX", dtype);
  return found->second;
}

std::string UniqueNames::take(std::string_view wanted) {
  const std::string stem = wanted.empty() ? "value" : as_utf8(wanted);
  std::string name = stem;
  while (!uses_.try_emplace(name, 0).second) name = fmt::format("{}_{}", stem, ++uses_[stem]);
  return name;
}

const std::string& Encoder::name(const Ssa& value, std::string_view wanted) {
  return names_[value.id] = value_names_.take(wanted);
}

std::string Encoder::attribute(const Attribute& given) {
  std::string bytes;
  Message<AttributeField> message(bytes);
  message.add_string(AttributeField::name, std::string(given.name));
  message.add_enum(AttributeField::type, kAttributeTypes[given.value.index()]);
  if (const auto* integer = std::get_if<int64_t>(&given.value)) {
    message.add_int64(AttributeField::i, *integer);
  } else if (const auto* real = std::get_if<float>(&given.value)) {
    message.add_float(AttributeField::f, *real);
  } else if (const auto* text = std::get_if<std::string_view>(&given.value)) {
    message.add_string(AttributeField::s, std::string(*text));
  } else if (const auto* integers = std::get_if<Ints>(&given.value)) {
    for (const int64_t item : *integers) message.add_int64(AttributeField::ints, item);
  } else if (const auto* texts = std::get_if<Texts>(&given.value)) {
    for (const std::string_view item : *texts) message.add_string(AttributeField::strings, std::string(item));
  } else {
    const Body& body = *std::get<std::shared_ptr<Body>>(given.value);
    for (const Ssa& input : body.inputs) name(input, "carried");
    message.add_message(AttributeField::g, graph(body, nullptr));
  }
  return bytes;
}

std::string Encoder::node(const Operation& operation) {
  std::string bytes;
  Message<NodeField> message(bytes);
  for (const int64_t input : operation.inputs) message.add_string(NodeField::input, input < 0 ? "" : names_.at(input));
  for (const int64_t output : operation.outputs) {
    if (names_.count(output) == 0) names_[output] = value_names_.take(operation.stem);
    message.add_string(NodeField::output, names_[output]);
  }
  const Origin origin = operation.origin ? *operation.origin : Origin();
  const std::string plain_name =
      fmt::format("{}{}{}/{}", origin.module, origin.module.empty() ? "" : "/", operation.stem, operation.type);
  message.add_string(NodeField::name, node_names_.take(operation.message.empty() ? plain_name : operation.message));
  message.add_string(NodeField::op_type, std::string(operation.type));
  for (const Attribute& one : operation.attributes) message.add_message(NodeField::attribute, attribute(one));
  if (!origin.module.empty()) add_entry(message, NodeField::metadata_props, "primref.module", origin.module);
  if (!origin.source.empty()) add_entry(message, NodeField::metadata_props, "primref.source", origin.source);
  return bytes;
}

std::string Encoder::value_info(const Ssa& value, llvm::function_ref<std::string(const Size&)> dim_name) const {
  // protozero leaves a nested message out if it is empty, as the shape of a scalar and an unknown dim are.
  std::string shape;
  for (const Size& size : value.shape) {
    std::string dim;
    if (size.is_concrete()) Message<DimField>(dim).add_int64(DimField::value, size.value());
    if (!size.is_concrete() && dim_name) Message<DimField>(dim).add_string(DimField::param, as_utf8(dim_name(size)));
    Message<ShapeField>(shape).add_message(ShapeField::dim, dim);
  }
  std::string bytes;
  {
    Message<ValueInfoField> message(bytes);
    message.add_string(ValueInfoField::name, names_.at(value.id));
    Message<TypeField> type(message, ValueInfoField::type);
    Message<TensorTypeField> tensor(type, TypeField::tensor_type);
    tensor.add_int64(TensorTypeField::elem_type, code_of(value.dtype));
    tensor.add_message(TensorTypeField::shape, shape);
  }
  return bytes;
}

std::string Encoder::graph(const Body& body, llvm::function_ref<std::string(const Size&)> dim_name) {
  std::string bytes;
  Message<GraphField> message(bytes);
  message.add_string(GraphField::name, node_names_.take(dim_name ? "main" : "body"));
  for (const Operation& operation : body.operations) message.add_message(GraphField::node, node(operation));
  for (const Ssa& input : body.inputs) message.add_message(GraphField::input, value_info(input, dim_name));
  for (const Ssa& output : body.outputs) message.add_message(GraphField::output, value_info(output, dim_name));
  return bytes;
}

std::string Encoder::initializer(const Ssa& value, int64_t bytes, const std::optional<ExternalPlace>& place) const {
  std::string tensor;
  Message<TensorField> message(tensor);
  for (const Size& size : value.shape) message.add_int64(TensorField::dims, size.value());
  message.add_int64(TensorField::data_type, code_of(value.dtype));
  message.add_string(TensorField::name, names_.at(value.id));
  if (place) {
    if (as_utf8(place->file) != place->file)
      fail(ErrorKind::value, "the model cannot refer to its weights in '{}', since that name is not UTF-8",
           as_utf8(place->file));
    add_entry(message, TensorField::external_data, "location", place->file);
    add_entry(message, TensorField::external_data, "offset", std::to_string(place->offset));
    add_entry(message, TensorField::external_data, "length", std::to_string(bytes));
    message.add_enum(TensorField::data_location, kExternalLocation);
  } else {
    tensor += field_header(TensorField::raw_data, bytes);
  }
  return field_header(GraphField::initializer, std::ssize(tensor) + (place ? 0 : bytes)) + tensor;
}

std::string Encoder::model(int64_t opset, int64_t graph_bytes) {
  std::string bytes;
  {
    Message<ModelField> message(bytes);
    // Nodes have metadata since version 10, and opset 23 came with version 11.
    message.add_int64(ModelField::ir_version, opset < 23 ? 10 : 11);
    message.add_string(ModelField::producer_name, "primref");
    Message<OpsetField> imported(message, ModelField::opset_import);
    imported.add_string(OpsetField::domain, "");
    imported.add_int64(OpsetField::version, opset);
  }
  return bytes + field_header(ModelField::graph, graph_bytes);
}

}  // namespace primref::onnx
