#include <primref/conform/case.h>
#include <primref/core/elements.h>
#include <primref/io/graph_io.h>
#include <primref/io/value_json.h>

#include "case_keys.h"
#include "check/memory.h"
#include "check/sparse_storage.h"

namespace primref {
namespace {

/// A case's strides may leave gaps, but a file of a few bytes must not ask for all memory.
constexpr int64_t kLargestStorage = INT64_C(1) << 30;

Shape read_sizes(const Json& json) {
  Shape sizes;
  for (const Json& item : json.items()) sizes.push_back(item.integer());
  return sizes;
}

Shape read_strides(const Json& json) {
  const Shape shape = read_sizes(json["shape"]);
  Shape strides =
      json.find("strides") ? read_sizes(json["strides"]) : json.here([&] { return contiguous_strides(shape); });
  if (strides.size() != shape.size()) json.refuse("the shape {} and the strides {} differ in length", shape, strides);
  return strides;
}

/// A tensor of zeros with the shape and the strides that `json` gives.
Tensor allocated(const Json& json, DType dtype, int64_t offset) {
  const Shape shape = read_sizes(json["shape"]);
  const Shape strides = read_strides(json);
  return json.here([&] {
    Tensor tensor(dtype, shape, strides, offset, std::make_shared<Storage>());
    if (tensor.bytes_needed() > kLargestStorage) fail(ErrorKind::value, "the strides {} span more than 1 GiB", strides);
    *tensor.storage() = ZeroingReference().allocate(tensor.bytes_needed());
    return tensor;
  });
}

class CaseReader {
 public:
  explicit CaseReader(const Json& json) : json_(json) {}

  Case read() {
    Case test{.name = json_["name"].string(), .call = {.op = json_["op"].string()}};
    const std::vector<Json> args = json_["args"].items();
    const size_t expected = test.call.op == "getitem" ? 2 : test.call.op == "setitem" ? 3 : 0;
    if (expected != 0 && args.size() != expected) json_["args"].refuse("{} takes {} arguments", test.call.op, expected);
    for (size_t i = 0; i < args.size(); ++i) {
      if (expected == 0 || i != 1) {
        test.call.args.push_back(value(args[i]));
        continue;
      }
      for (const Json& item : args[i].items()) test.call.key.push_back(subscript(item));
    }
    if (const auto kwargs = json_.find("kwargs")) {
      for (const auto& [name, arg] : kwargs->members()) test.call.kwargs.emplace_back(name, value(arg));
    }
    if (test.call.op == "program") read_program(test.call);
    test.call.seeds = std::move(seeds_);
    if (json_["expect"].boolean_or("by_reference", false)) {
      test = json_.here([&] { return answer(test.name, test.call); });
      if (!test.error.empty()) json_["expect"].refuse("the reference refuses the call: {}", refusal_of(test.call));
      test.is_by_reference = true;
    } else {
      read_expectation(json_["expect"], test);
    }
    return test;
  }

 private:
  void read_program(Invocation& call) const {
    const Json graph = json_["graph"];
    call.program = std::make_shared<Graph>(graph.here([&] { return graph_from_json(graph.text()); }));
    const auto is_tensor = [](const Value& value) { return value.get_if<Tensor>() != nullptr; };
    for (const Input& input : call.program->inputs) {
      if (!is_tensor(input.value)) graph.refuse("the input '{}' of a program must be a tensor", input.name);
    }
    const auto is_run = [&](const Value& run) {
      const auto* inputs = run.get_if<Value::List>();
      return inputs != nullptr && inputs->size() == call.program->inputs.size() && llvm::all_of(*inputs, is_tensor);
    };
    if (call.args.empty() || !call.kwargs.empty() || !llvm::all_of(call.args, is_run))
      json_["args"].refuse("a program takes a list of {} for each run", counted(call.program->inputs.size(), "tensor"));
  }

  static void read_expectation(const Json& expect, Case& test) {
    test.error = expect.string_or("error");
    test.needs_data = expect.boolean_or("needs_data", false);
    if (!test.error.empty()) return;
    for (const Json& output : expect["outputs"].items()) {
      const auto alias = output.find("alias_of");
      const std::string place = !alias ? "" : alias->is_string() ? alias->string() : std::to_string(alias->integer());
      if (alias) {
        alias->here([&] {
          const Value& base = test.call.argument(place);
          if (base.get_if<Value::List>() == nullptr) base.tensor();
        });
      }
      test.outputs.push_back({read_tensor_data(output), read_strides(output), place});
      if (test.call.program && output.find("rtol"))
        test.outputs.back().tolerance = {output["rtol"].number().as<double>(), output["atol"].number().as<double>()};
    }
    if (const auto rtol = expect.find("rtol")) test.rtol = rtol->number().as<double>();
    if (const auto atol = expect.find("atol")) test.atol = atol->number().as<double>();
  }

  Value value(const Json& json) {
    return read_value(json, [&](const Json& object) {
      if (object.find("seeded_data")) return Value(seeded_tensor(object));
      if (object.boolean_or("huge_strides", false)) return Value(spread_tensor(object));
      return Value(object.find("storage") ? shared_tensor(object) : read_tensor(object));
    });
  }

  Tensor seeded_tensor(const Json& json) {
    Tensor tensor = allocated(json, read_dtype(json["dtype"]), json.find("offset") ? json["offset"].integer() : 0);
    if (surely(tensor.numel() > kLargestStorage)) json.refuse("{} has more than 2^30 elements", tensor);
    seeds_.emplace_back(SeededData::from_json(json["seeded_data"])).fill(tensor);
    return tensor;
  }

  static Tensor spread_tensor(const Json& json) {
    const Tensor values = read_tensor_data(json);
    const Shape strides = read_strides(json);
    if (same(values.numel(), 0)) json.refuse("a tensor with huge strides must have elements");
    return json.here([&] { return spread_out(values, strides); });
  }

  Tensor shared_tensor(const Json& json) {
    const std::string& name = json["storage"].string();
    Tensor& whole = storages_[name];
    if (!whole) whole = read_tensor_data(json_["storages"][name]);
    if (read_dtype(json["dtype"]) != whole.dtype()) json.refuse("the storage '{}' is {}", name, whole);
    const Shape shape = read_sizes(json["shape"]);
    const Shape strides = read_strides(json);
    const int64_t offset = json.find("offset") ? json["offset"].integer() : 0;
    return json.here([&] {
      Tensor tensor = whole.view(shape, strides, offset);
      if (tensor.bytes_needed() > whole.bytes_needed())
        fail(ErrorKind::value, "{} leaves the storage '{}', which is {}", tensor, name, whole);
      return tensor;
    });
  }

  Subscript subscript(const Json& json) {
    if (json.is_null()) return None;
    if (json.is_boolean()) return json.boolean();
    if (!json.is_object()) return json.integer();
    if (json.find("ellipsis")) return Ellipsis;
    if (!json.find("slice")) return value(json).tensor();
    const std::vector<Json> parts = json["slice"].items();
    if (parts.size() != 3) json.refuse("a slice is [start, stop, step]");
    const auto part = [&](size_t i) { return parts[i].is_null() ? None : std::optional<Size>(parts[i].integer()); };
    return Slice(part(0), part(1), part(2));
  }

  Json json_;
  llvm::StringMap<Tensor> storages_;
  std::vector<SeededData> seeds_;
};

std::vector<Case> read_cases(std::string_view text, UnknownKeyWarner warner) {
  const JsonDocument document(text);
  document.root().require_format("primref.cases", 2);
  check_case_keys(document.root(), warner);
  std::vector<Case> cases;
  for (const Json& json : document.root()["cases"].items()) cases.push_back(CaseReader(json).read());
  return cases;
}

}  // namespace

Tensor read_tensor(const Json& json) {
  Tensor values = read_tensor_data(json);
  if (!json.find("strides")) return values;
  Tensor tensor = allocated(json, values.dtype(), 0);
  copy_elements(tensor, values);
  return tensor;
}

std::vector<Case> cases_from_json(std::string_view text) { return read_cases(text, UnknownKeyWarner()); }

std::vector<Case> load_cases(const Path& file) {
  const auto bytes = read_file(file);
  const auto warn = [&](const std::string& message) { print_warning(file.string() + ": " + message); };
  return within(file.string(), [&] { return read_cases(bytes->getBuffer(), UnknownKeyWarner(warn)); });
}

std::vector<Path> case_files(const Path& file_or_folder) {
  std::error_code error;
  if (!std::filesystem::is_directory(file_or_folder, error)) return {file_or_folder};
  std::vector<Path> files;
  for (std::filesystem::recursive_directory_iterator entry(file_or_folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (extension_of(entry->path()) == ".json" && !name.starts_with('.') && !name.ends_with(".graph.json"))
      files.push_back(entry->path());
  }
  if (error) fail(ErrorKind::system, "cannot list {}: {}", file_or_folder.string(), error.message());
  if (files.empty()) fail(ErrorKind::value, "the folder {} holds no .json file", file_or_folder.string());
  llvm::sort(files);
  return files;
}

}  // namespace primref
