#include <primref/conform/case.h>
#include <primref/core/elements.h>
#include <primref/io/graph_io.h>
#include <primref/io/value_json.h>

#include <map>
#include <set>

#include "check/sparse_storage.h"

namespace primref {
namespace {

JsonObject layout_json(const Tensor& tensor, Sizes strides, bool always_strides = false) {
  JsonObject json;
  json.string("dtype", describe(tensor.dtype())).raw("shape", json_list(tensor.shape(), size_json));
  if (always_strides || !same(strides, contiguous_strides(tensor.shape())))
    json.raw("strides", json_list(strides, size_json));
  return json;
}

class CallWriter {
 public:
  CallWriter(const Invocation& call, llvm::ArrayRef<SeededData> seeds)
      : call_(call), seeds_(seeds), tensors_(call.tensors()) {}

  JsonObject write() {
    std::vector<std::string> args;
    for (const Value& arg : call_.args) args.push_back(value(arg));
    if (call_.is_subscript())
      args.insert(args.begin() + 1, json_list(call_.key, [&](const Subscript& item) { return subscript(item); }));
    JsonObject keywords;
    // Keywords are sorted by name, which is the order in which the reader returns them.
    for (const auto& [name, arg] : std::map(call_.kwargs.begin(), call_.kwargs.end())) keywords.raw(name, value(arg));

    JsonObject json;
    json.string("op", call_.op);
    if (call_.program) json.raw("graph", llvm::StringRef(to_json(*call_.program)).rtrim());
    json.raw("args", "[" + joined(args, ",") + "]");
    if (!keywords.empty()) json.raw("kwargs", keywords.text());
    if (!storages_.empty()) json.raw("storages", storages_.text());
    return json;
  }

 private:
  std::string value(const Value& arg) {
    return value_json(arg, [&](const Value& other) { return tensor(other.tensor()); });
  }

  std::string tensor(const Tensor& tensor) {
    const auto shares = [&](const Tensor& other) { return other.shares_storage(tensor); };
    // `as_strided` can reach what lies between and around a tensor's elements.
    const bool shows_storage = call_.uses_addresses() && !is_contiguous(tensor);
    if (has_huge_strides(tensor)) return tensor_json(tensor).boolean("huge_strides", true).text();
    if (llvm::count_if(tensors_, shares) == 1 && !shows_storage) {
      if (const auto seed = seed_of(tensor, seeds_)) {
        return layout_json(tensor, tensor.strides())
            .integer("offset", tensor.offset().value())
            .raw("seeded_data", seed->json())
            .text();
      }
      if (same(tensor.offset(), 0)) return tensor_json(tensor).text();
    }
    const std::string name = fmt::format("s{}", llvm::find_if(tensors_, shares) - tensors_.begin());
    if (written_.insert(name).second) storages_.raw(name, tensor_json(all_of_storage(tensor)).text());
    return layout_json(tensor, tensor.strides(), true)
        .string("storage", name)
        .integer("offset", tensor.offset().value())
        .text();
  }

  std::string subscript(const Subscript& item) {
    if (const auto* index = item.get_if<Tensor>()) return tensor(*index);
    if (const auto* position = item.get_if<Size>()) return size_json(*position);
    if (const auto* flag = item.get_if<bool>()) return json_boolean(*flag);
    if (const auto* slice = item.get_if<Slice>())
      return json_tagged("slice", value(Value::List{slice->start, slice->stop, slice->step}));
    return item.get_if<EllipsisType>() != nullptr ? json_tagged("ellipsis", "true") : "null";
  }

  const Invocation& call_;
  llvm::ArrayRef<SeededData> seeds_;
  Tensors tensors_;
  JsonObject storages_;
  std::set<std::string> written_;
};

std::string output_json(const ExpectedOutput& output) {
  JsonObject json = layout_json(output.values, output.strides);
  json.raw("data", data_json(output.values));
  if (const auto& own = output.tolerance)
    json.raw("rtol", element_json(own->rtol)).raw("atol", element_json(own->atol));
  const bool is_position = !output.alias_of.empty() && std::isdigit(output.alias_of.front()) != 0;
  return (is_position ? json.raw("alias_of", output.alias_of) : json.unless_empty("alias_of", output.alias_of)).text();
}

}  // namespace

JsonObject tensor_json(const Tensor& tensor) {
  return layout_json(tensor, tensor.strides()).raw("data", data_json(tensor));
}

JsonObject call_json(const Invocation& call) { return CallWriter(call, {}).write(); }

JsonObject case_json(const Case& test) {
  JsonObject expect;
  expect.unless_empty("error", test.error);
  if (test.needs_data) expect.boolean("needs_data", true);
  const auto is_large = [](const ExpectedOutput& output) {
    return output.values.numel().value() > SeededData::kMostElementsListed;
  };
  if (test.is_by_reference && llvm::any_of(test.outputs, is_large)) {
    expect.boolean("by_reference", true);
  } else if (test.error.empty()) {
    expect.raw("outputs", json_list(test.outputs, output_json));
  }
  if (test.rtol != 0 || test.atol != 0)
    expect.raw("rtol", element_json(test.rtol)).raw("atol", element_json(test.atol));
  return JsonObject()
      .string("name", test.name)
      .append(CallWriter(test.call, test.call.seeds).write())
      .raw("expect", expect.text());
}

std::string case_file_text(llvm::ArrayRef<std::string> cases) {
  const std::string lines = joined(cases, ",\n");
  // A quote within a JSON string is escaped, so these patterns can match only keys.
  constexpr std::array kKeysOfVersion2{R"("seeded_data":)", R"("huge_strides":)", R"("by_reference":)"};
  const bool is_new =
      llvm::any_of(kKeysOfVersion2, [&](const char* key) { return llvm::StringRef(lines).contains(key); });
  JsonObject file;
  file.string("format", "primref.cases").integer("version", is_new ? 2 : 1).raw("cases", "[\n" + lines + "\n]");
  return file.text() + '\n';
}

}  // namespace primref
