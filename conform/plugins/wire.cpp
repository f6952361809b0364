#include "wire.h"

#include <primref/io/graph_io.h>

#include "check/sparse_storage.h"

namespace primref {
namespace {

enum class Tag : uint8_t { none, tensor, boolean, integer, real, complex, list, text, dtype, format, device, layout };

}  // namespace

void WireWriter::put_text(std::string_view text) {
  put(text.size());
  bytes_ += text;
}

void WireWriter::put(const Shape& sizes) {
  put(static_cast<uint8_t>(sizes.size()));
  for (const Size& size : sizes) put(size.value());
}

void WireWriter::put(const Tensor& tensor) {
  const Storage* storage = tensor.storage().get();
  const size_t number = llvm::find(storages_, storage) - storages_.begin();
  put(number);
  if (number == storages_.size()) {
    storages_.push_back(storage);
    const auto used = used_ranges(*storage);
    put(storage->bytes), put(is_sparse(*storage)), put(used.size());
    for (const ByteRange range : used) put(range);
    for (const auto [start, bytes] : used)
      bytes_.append(reinterpret_cast<const char*>(storage->data.get()) + start, bytes);
  }
  put(tensor.dtype());
  put(tensor.shape());
  put(tensor.strides());
  put(tensor.offset().value());
}

void WireWriter::put(const Value& value) {
  const auto tagged = [&](Tag tag, const auto& content) { put(tag), put(content); };
  const auto named = [&](Tag tag, std::string_view name) { put(tag), put_text(name); };
  if (const auto* tensor = value.get_if<Tensor>()) return tagged(Tag::tensor, *tensor);
  if (const auto* number = value.get_if<Scalar>()) {
    if (number->category() == Category::boolean) return tagged(Tag::boolean, number->as<bool>());
    if (number->category() == Category::integer) return tagged(Tag::integer, number->as<int64_t>());
    tagged(number->category() == Category::floating ? Tag::real : Tag::complex, number->as<Complex>().real());
    return put(number->as<Complex>().imag());
  }
  if (const auto* list = value.get_if<Value::List>()) {
    tagged(Tag::list, list->size());
    for (const Value& item : *list) put(item);
    return;
  }
  if (const auto* dtype = value.get_if<DType>()) return tagged(Tag::dtype, *dtype);
  if (const auto* format = value.get_if<MemoryFormat>()) return tagged(Tag::format, *format);
  if (const auto* text = value.get_if<std::string>()) return named(Tag::text, *text);
  if (const auto* device = value.get_if<DeviceName>()) return named(Tag::device, device->name);
  if (const auto* layout = value.get_if<LayoutName>()) return named(Tag::layout, layout->name);
  put(Tag::none);
}

void WireWriter::put(const Case& test) {
  put_text(test.call.op);
  put(test.call.args.size());
  for (const Value& arg : test.call.args) put(arg);
  put(test.call.kwargs.size());
  for (const auto& [name, arg] : test.call.kwargs) put_text(name), put(arg);
  put(test.call.key.size());
  for (const Subscript& item : test.call.key) put(as_value(item));
  put_text(test.call.program ? to_json(*test.call.program) : "");
  put(test.call.seeds.size());
  for (const SeededData& data : test.call.seeds) put_text(data.json());
  put(test.outputs.size());
  for (const ExpectedOutput& output : test.outputs)
    put(output.values), put(output.strides), put_text(output.alias_of), put(output.tolerance);
  put(test.rtol), put(test.atol), put_text(test.error), put(test.needs_data);
}

void WireWriter::put(const Verdict& verdict) {
  put(verdict.status), put_text(verdict.reason), put_text(verdict.actual);
  put(verdict.deviation);
  put(verdict.findings.size());
  for (const Finding& finding : verdict.findings) put(finding.check), put_text(finding.message);
}

std::string WireWriter::framed() const {
  WireWriter frame;
  frame.put_text(bytes_);
  return std::move(frame.bytes_);
}

std::optional<WireReader> WireReader::next(std::string_view& bytes) {
  if (bytes.size() < sizeof(size_t)) return std::nullopt;
  WireReader frame(bytes);
  const auto length = frame.get<size_t>();
  if (frame.bytes_.size() < length) return std::nullopt;
  bytes = frame.bytes_.substr(length);
  return WireReader(frame.take(length));
}

std::string_view WireReader::take(size_t count) {
  if (count > bytes_.size()) fail(ErrorKind::system, "a message of the backend's process is garbled");
  return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
}

Shape WireReader::get_sizes() {
  Shape sizes(get<uint8_t>());
  for (Size& size : sizes) size = get<int64_t>();
  return sizes;
}

Tensor WireReader::get_tensor() {
  const auto number = get<size_t>();
  if (number == storages_.size()) {
    const auto size = get<int64_t>();
    const auto is_sparse = get<bool>();
    std::vector<ByteRange> used(get<size_t>());
    for (ByteRange& range : used) range = get<ByteRange>();
    storages_.push_back(std::make_shared<Storage>(is_sparse ? sparse_storage(size, used) : Storage::on_host(size)));
    for (const auto [start, bytes] : used) std::memcpy(storages_.back()->data.get() + start, take(bytes).data(), bytes);
  }
  // Braces guarantee that the arguments are evaluated from left to right.
  return Tensor{get<DType>(), get_sizes(), get_sizes(), get<int64_t>(), storages_[number]};
}

Value WireReader::get_value() {
  switch (const auto tag = get<Tag>()) {
    case Tag::tensor:
      return get_tensor();
    case Tag::boolean:
      return get<bool>();
    case Tag::integer:
      return get<int64_t>();
    case Tag::real:
    case Tag::complex: {
      const Complex number{get<double>(), get<double>()};
      return tag == Tag::real ? Value(number.real()) : Value(number);
    }
    case Tag::list: {
      Value::List items(get<size_t>());
      for (Value& item : items) item = get_value();
      return items;
    }
    case Tag::text:
      return get_text();
    case Tag::dtype:
      return get<DType>();
    case Tag::format:
      return get<MemoryFormat>();
    case Tag::device:
      return DeviceName{std::string(get_text())};
    case Tag::layout:
      return LayoutName{std::string(get_text())};
    default:
      return {};
  }
}

Case WireReader::get_case() {
  Case test{.call = {.op = std::string(get_text())}};
  test.call.args.resize(get<size_t>());
  for (Value& arg : test.call.args) arg = get_value();
  test.call.kwargs.resize(get<size_t>());
  for (auto& [name, arg] : test.call.kwargs) name = get_text(), arg = get_value();
  for (auto left = get<size_t>(); left > 0; --left) test.call.key.push_back(as_subscript(get_value()));
  if (const std::string_view graph = get_text(); !graph.empty())
    test.call.program = std::make_shared<Graph>(graph_from_json(graph));
  for (auto left = get<size_t>(); left > 0; --left)
    test.call.seeds.push_back(SeededData::from_json(JsonDocument(get_text()).root()));
  test.outputs.resize(get<size_t>());
  for (ExpectedOutput& output : test.outputs)
    output = {get_tensor(), get_sizes(), std::string(get_text()), get<std::optional<Tolerance>>()};
  test.rtol = get<double>(), test.atol = get<double>(), test.error = get_text(), test.needs_data = get<bool>();
  return test;
}

Verdict WireReader::get_verdict() {
  Verdict verdict{
      .status = get<Verdict::Status>(), .reason = std::string(get_text()), .actual = std::string(get_text())};
  verdict.deviation = get<Deviation>();
  for (auto left = get<size_t>(); left > 0; --left) verdict.findings.push_back({get<Check>(), std::string(get_text())});
  return verdict;
}

}  // namespace primref
