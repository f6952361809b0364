#include <primref/io/exported_program.h>
#include <primref/io/json.h>
#include <primref/meta/graph_builder.h>

#include "export_schema.h"
#include "formats.h"
#include "zip_archive.h"

namespace primref {

void write_pt2(const Graph& graph, const Path& path) {
  const std::string root = "model/";
  const TensorTraits traits(graph);
  std::vector<ZipMember> members;
  const ArchiveRest rest = graph.archive ? *graph.archive : ArchiveRest{"model"};
  NamePool names;
  for (const auto& [name, member] : rest.members) {
    names.reserve(name);
    members.push_back({root + name, member.bytes, member.load});
  }
  // What the archive has already stays as it is.
  const auto add_text = [&](const std::string& name, std::string text) {
    if (names.take(name) != name) return;
    const auto held = std::make_shared<std::string>(std::move(text));
    const Storage storage{{held, reinterpret_cast<std::byte*>(held->data())}, std::ssize(*held)};
    members.push_back({root + name, storage.bytes, [storage] { return storage; }});
  };
  for (const bool in_state_dict : {true, false}) {
    const std::string kind = in_state_dict ? "weights" : "constants";
    llvm::DenseMap<const Weights*, std::string> files;
    JsonObject config;
    for (const Input& input : graph.inputs) {
      if (input.role == Role::input || (input.role != Role::constant && input.persistent) != in_state_dict) continue;
      if (!input.weights)
        fail(ErrorKind::value, "a .pt2 archive needs the {} '{}', but the graph came without weights", input.role,
             input.name);
      const auto [file, is_new] = files.try_emplace(input.weights.get());
      if (is_new) {
        const std::string name =
            names.take(fmt::format("data/{}/{}_{}", kind, in_state_dict ? "weight" : "tensor", files.size() - 1));
        file->second = Path(name).filename();
        members.push_back(input.weights->is_blank ? ZipMember{root + name, 0, [] { return Storage::on_host(0); }}
                                                  : ZipMember{root + name, input.weights->bytes, input.weights->load});
      }
      const bool is_parameter = input.role == Role::parameter;
      const std::string meta = tensor_meta(
          input.value.tensor(), [](const Size& size) { return json_tagged("as_int", describe(size)); },
          traits.is_trained(input), traits.device);
      config.raw(target_of(input), JsonObject()
                                       .string("path_name", file->second)
                                       .boolean("is_param", is_parameter)
                                       .boolean("use_pickle", false)
                                       .raw("tensor_meta", meta)
                                       .text());
    }
    add_text(fmt::format("data/{0}/{1}_{0}_config.json", kind, rest.program), json_tagged("config", config.text()));
  }
  add_text(fmt::format("models/{}.json", rest.program), write_exported_program(graph));
  add_text(fmt::format("data/sample_inputs/{}.pt", rest.program), "");
  add_text("archive_format", "pt2");
  add_text("archive_version", "0");
  add_text(".data/version", "6\n");
  add_text("byteorder", "little");
  write_zip(path, members);
}

}  // namespace primref
