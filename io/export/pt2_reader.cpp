// The archive around an exported program: its members and its weights.
#include <llvm/ADT/StringSet.h>
#include <primref/io/exported_program.h>
#include <primref/io/json.h>

#include "export_devices.h"
#include "export_schema.h"
#include "formats.h"
#include "zip_archive.h"

namespace primref {
namespace {

constexpr std::string_view kFromOldPyTorch = "an old PyTorch wrote this; load and save it again with a current one";

std::string_view text_of(const Storage& storage) {
  return {reinterpret_cast<const char*>(storage.data.get()), static_cast<size_t>(storage.bytes)};
}

/// The archive's root folder, with its slash, and the name of its model.
std::pair<std::string, std::string> find_model(const ZipReader& archive, const std::string& wanted) {
  const std::vector<std::string> names = archive.names();
  std::vector<std::pair<std::string, std::string>> models;
  for (const std::string& name : names) {
    const Path path = name;
    const bool is_model = path.parent_path().filename() == "models" && path.extension() == ".json" &&
                          !path.stem().string().starts_with("._");
    if (is_model) models.emplace_back(name.substr(0, name.rfind("models/")), path.stem());
  }
  const auto is_named = [&](const auto& model) { return model.second == (wanted.empty() ? "model" : wanted); };
  if (const auto named = llvm::find_if(models, is_named); named != models.end()) return *named;
  if (models.size() == 1 && wanted.empty()) return models.front();
  if (!models.empty()) {
    fail(ErrorKind::value,
         "the archive has no program named '{}'; choose one of {} with --program, or with program= in Python",
         wanted.empty() ? "model" : wanted, joined(llvm::make_second_range(models)));
  }
  const auto has = [&](std::string_view end) {
    return llvm::any_of(names, [&](const std::string& name) { return name.ends_with(end); });
  };
  if (has("data.pkl"))
    fail(ErrorKind::value,
         "torch.save or torch.jit.save wrote this; export the model with torch.export.export, and save it with "
         "torch.export.save");
  if (has("serialized_exported_program.json")) fail(ErrorKind::unsupported, kFromOldPyTorch);
  fail(ErrorKind::value, "this zip file is not a torch.export archive: it has no models/model.json");
}

/// The weights, or the constants, of a model: a folder of raw storages and a JSON that says how tensors lie in them.
class Payloads {
 public:
  Payloads(std::shared_ptr<const ZipReader> archive, const std::string& root, const std::string& model,
           std::string_view kind)
      : archive_(std::move(archive)), folder_(fmt::format("{}data/{}/", root, kind)) {
    const std::string name = fmt::format("{}{}_{}_config.json", folder_, model, kind);
    if (!archive_->size_of(name) && archive_->size_of(folder_ + model + ".pt"))
      fail(ErrorKind::unsupported, kFromOldPyTorch);
    if (!archive_->size_of(name)) return;
    const JsonDocument config = within(name, [&] { return JsonDocument(text_of(archive_->read(name))); });
    within(name, [&] {
      for (const auto& [target, entry] : config.root()["config"].members()) add(std::string(target), entry);
    });
    for (auto& file : files_) {
      const auto [file_name, target] = file.first().split('\0');
      attach(folder_ + file_name.str(), target.str(), *file.second.second);
    }
  }

  std::optional<WeightPlace> find(const std::string& target) const {
    if (pickles_.contains(target))
      fail(ErrorKind::unsupported,
           "'{}' is stored as a pickle, which primref never reads; if it is a tensor subclass, save "
           "program.run_decompositions({{}}) instead",
           target);
    const auto found = places_.find(target);
    return found == places_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  void add(const std::string& target, const Json& entry) {
    if (entry.boolean_or("use_pickle", false)) {
      pickles_.insert(target);
      return;
    }
    const Json meta = entry["tensor_meta"];
    const auto integers = [&](std::string_view key) {
      Shape sizes;
      for (const Json& size : meta[key].items()) sizes.push_back(size["as_int"].integer());
      return sizes;
    };
    // Tensors without data all name one empty file, and are separate all the same.
    const std::string& file = entry["path_name"].string();
    auto& [first, weights] = files_[archive_->size_of(folder_ + file) == 0 ? file + '\0' + target : file];
    const Tensor layout(dtype_from_code(meta["dtype"].integer()), integers("sizes"), integers("strides"),
                        meta["storage_offset"]["as_int"].integer(),
                        first ? first.storage() : std::make_shared<Storage>());
    if (!first) std::tie(first, weights) = std::pair(layout, std::make_shared<Weights>());
    if (first.dtype() != layout.dtype())
      fail(ErrorKind::unsupported, "'{}' sees the storage of another tensor in another dtype", target);
    weights->bytes = std::max(weights->bytes, layout.bytes_needed());
    places_[target] = {layout, weights};
  }

  void attach(const std::string& name, const std::string& target, Weights& weights) const {
    const std::optional<int64_t> size = archive_->size_of(name);
    if (!size) fail(ErrorKind::value, "the archive has no member {}", name);
    // An empty file stands for a tensor without data, unless the tensor has no elements.
    weights = *size > 0 || weights.bytes == 0
                  ? weights_in_pieces(*size, [archive = archive_, name](ByteSink sink) { archive->read(name, sink); })
                  : blank_weights(weights.bytes, target);
  }

  std::shared_ptr<const ZipReader> archive_;
  std::string folder_;
  llvm::StringMap<std::pair<Tensor, std::shared_ptr<Weights>>> files_;
  llvm::StringMap<WeightPlace> places_;
  llvm::StringSet<> pickles_;
};

/// Every member but the model's graph. The writer decides which of the weights' files are still needed.
std::shared_ptr<const ArchiveRest> rest_of(const std::shared_ptr<const ZipReader>& archive, const std::string& root,
                                           const std::string& model) {
  const std::string own = fmt::format("{}models/{}.json", root, model);
  auto rest = std::make_shared<ArchiveRest>(ArchiveRest{model});
  for (const std::string& name : archive->names()) {
    if (!name.starts_with(root) || name.ends_with('/') || name == own) continue;
    rest->members.emplace_back(name.substr(root.size()), Weights{archive->size_of(name).value_or(0),
                                                                 [archive, name] { return archive->read(name); }});
  }
  return rest;
}

}  // namespace

Graph read_pt2(std::shared_ptr<llvm::MemoryBuffer> file, const ReadOptions& options) {
  const auto archive = std::make_shared<const ZipReader>(std::move(file));
  const auto [root, model] = find_model(*archive, options.program);
  if (archive->size_of(root + "byteorder") && text_of(archive->read(root + "byteorder")).starts_with("big")) {
    fail(ErrorKind::unsupported, "the archive's data is big-endian");
  }
  const Payloads weights(archive, root, model, "weights");
  const Payloads constants(archive, root, model, "constants");
  const Storage json = archive->read(fmt::format("{}models/{}.json", root, model));
  const JsonDocument program = with_devices_noted(JsonDocument(text_of(json)));
  Graph graph = read_exported_program(
      program.root(),
      [&](const Input& input) {
        std::optional<WeightPlace> place = weights.find(input.target);
        if (!place) place = constants.find(input.target);
        if (!place) fail(ErrorKind::value, "the archive lacks the {} '{}'", input.role, input.target);
        return place;
      },
      options);
  for (const Input& input : graph.inputs) {
    if (input.weights) require_within_weights(input);
  }
  graph.archive = rest_of(archive, root, model);
  return graph;
}

}  // namespace primref
