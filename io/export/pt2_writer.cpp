// The archive around an exported program: its weights, and all that the graph's own archive held besides.
#include <llvm/ADT/StringSet.h>
#include <primref/io/exported_program.h>
#include <primref/io/json.h>
#include <primref/meta/graph_builder.h>

#include "export_json.h"
#include "export_schema.h"
#include "formats.h"
#include "stack_traces.h"
#include "zip_archive.h"

namespace primref {
namespace {

/// A folder of raw storages, with a list for each program of the tensors that lie in them.
struct Folder {
  std::string_view kind;
  std::string_view file_stem;

  std::string path(std::string_view file) const { return fmt::format("data/{}/{}", kind, file); }
  std::string list_of(std::string_view program) const { return path(fmt::format("{}_{}_config.json", program, kind)); }
  bool holds(const Input& input) const {
    return input.role != Role::input && (input.role != Role::constant && input.persistent) == (kind == "weights");
  }
};

constexpr auto kFolders = std::to_array<Folder>({{"weights", "weight"}, {"constants", "tensor"}});

Weights member_with(std::string text) {
  const auto held = std::make_shared<std::string>(std::move(text));
  const Storage storage{{held, reinterpret_cast<std::byte*>(held->data())}, std::ssize(*held)};
  return {storage.bytes, [storage] { return storage; }};
}

std::string text_of(const Weights& member) {
  const Storage text = member.load();
  return {reinterpret_cast<const char*>(text.data.get()), static_cast<size_t>(text.bytes)};
}

/// The name of the program that a member is, or nothing.
llvm::StringRef program_in(llvm::StringRef member) {
  return member.consume_front("models/") && member.consume_back(".json") ? member : "";
}

class ArchiveWriter {
 public:
  explicit ArchiveWriter(const Graph& graph) : graph_(graph), traits_(graph) {
    if (!graph.archive) return;
    program_ = graph.archive->program;
    members_.insert(graph.archive->members.begin(), graph.archive->members.end());
  }

  void write(const Path& path) {
    for (const Folder& folder : kFolders) replace_weights(folder);
    members_[fmt::format("models/{}.json", program_)] = member_with(write_exported_program(graph_));
    for (auto& [name, member] : members_) {
      if (!program_in(name).empty()) member = member_with(without_folders_in_traces(text_of(member)));
    }
    // Members that the archive has already are kept.
    members_.try_emplace(fmt::format("data/sample_inputs/{}.pt", program_), member_with(""));
    members_.try_emplace("archive_format", member_with("pt2"));
    members_.try_emplace("archive_version", member_with("0"));
    members_.try_emplace(".data/version", member_with("6\n"));
    members_.try_emplace("byteorder", member_with("little"));
    std::vector<ZipMember> members;
    for (const auto& [name, member] : members_) members.push_back({"model/" + name, member.bytes, member.load});
    write_zip(path, members);
  }

 private:
  JsonDocument old_list(const std::string& name) const {
    const auto found = members_.find(name);
    return JsonDocument(found == members_.end() ? R"({"config":{}})" : text_of(found->second));
  }

  llvm::StringSet<> files_of_other_programs(const Folder& folder) const {
    llvm::StringSet<> files;
    for (const std::string& member : llvm::make_first_range(members_)) {
      const llvm::StringRef name = program_in(member);
      if (name.empty() || name == program_) continue;
      const JsonDocument list = old_list(folder.list_of(name));
      for (const auto& [target, entry] : list.root()["config"].members()) files.insert(entry["path_name"].string());
    }
    return files;
  }

  /// The graph's weights take the place of the old ones. A tensor that is no input of the graph stays as it was.
  void replace_weights(const Folder& folder) {
    const JsonDocument list = old_list(folder.list_of(program_));
    const Json old_entries = list.root()["config"];
    llvm::StringSet<> targets;
    // The old files that the graph's weights have come from, and then the new name of each.
    llvm::StringMap<std::string> renamed;
    for (const Input& input : graph_.inputs) {
      if (!folder.holds(input)) continue;
      targets.insert(target_of(input));
      const auto entry = old_entries.find(target_of(input));
      if (entry && has_data(input)) renamed.try_emplace((*entry)["path_name"].string());
    }
    llvm::StringSet<> needed = files_of_other_programs(folder);
    for (const auto& [target, entry] : old_entries.members()) {
      const std::string& file = entry["path_name"].string();
      if (!targets.contains(target) && renamed.count(file) == 0) needed.insert(file);
    }
    for (const auto& [target, entry] : old_entries.members()) {
      const std::string& file = entry["path_name"].string();
      if (!needed.contains(file)) members_.erase(folder.path(file));
    }

    JsonObject config;
    files_.clear();
    for (const Input& input : graph_.inputs) {
      if (!folder.holds(input)) continue;
      const std::string file = file_for(input, folder);
      config.raw(target_of(input), entry_for(input, file));
      const auto entry = old_entries.find(target_of(input));
      if (entry && has_data(input)) renamed[(*entry)["path_name"].string()] = file;
    }
    for (const auto& [target, entry] : old_entries.members()) {
      if (targets.contains(target)) continue;
      const std::string tied = renamed.lookup(entry["path_name"].string());
      config.raw(target, tied.empty() ? entry.text() : with_member(entry, "path_name", json_string(tied)));
    }
    members_[folder.list_of(program_)] = member_with(json_tagged("config", config.text()));
  }

  /// Adds the file, unless a tied weight has done so.
  std::string file_for(const Input& input, const Folder& folder) {
    if (!input.weights)
      fail(ErrorKind::value, "a .pt2 archive needs the {} '{}', but the graph came without weights", input.role,
           input.name);
    std::string& file = files_[input.weights.get()];
    if (!file.empty()) return file;
    const Weights member = has_data(input) ? *input.weights : member_with("");
    do {
      file = fmt::format("{}_{}", folder.file_stem, next_number_++);
    } while (!members_.try_emplace(folder.path(file), member).second);
    return file;
  }

  std::string entry_for(const Input& input, std::string_view file) const {
    const auto as_int = [](const Size& size) { return json_tagged("as_int", describe(size)); };
    const std::string meta =
        tensor_meta(input.value.tensor(), as_int, traits_.is_trained(input), traits_.device_of(input.value.tensor()));
    return JsonObject()
        .string("path_name", file)
        .boolean("is_param", input.role == Role::parameter)
        .boolean("use_pickle", false)
        .raw("tensor_meta", meta)
        .text();
  }

  const Graph& graph_;
  const TensorTraits traits_;
  std::string program_ = "model";
  std::map<std::string, Weights> members_;
  llvm::DenseMap<const Weights*, std::string> files_;
  int64_t next_number_ = 0;
};

}  // namespace

void write_pt2(const Graph& graph, const Path& path) { ArchiveWriter(graph).write(path); }

}  // namespace primref
