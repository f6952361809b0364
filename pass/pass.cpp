#include <primref/decomp/check.h>
#include <primref/decomp/decompose.h>
#include <primref/io/graph_io.h>
#include <primref/io/onnx.h>
#include <primref/io/stablehlo.h>

#include "bridge.h"

namespace primref::pass {
namespace {

Graph owning(primref::Graph graph) { return Bridge::wrap(std::make_shared<primref::Graph>(std::move(graph))); }

bool is_json(llvm::StringRef text) { return text.ltrim().consume_front("{"); }

Target target_of(const std::string& text) {
  if (!is_json(text)) return load_target(text);
  Target target = target_from_json(text);
  if (target.name.empty()) target.name = "custom";
  return target;
}

}  // namespace

Result<Graph> Graph::load(const std::string& path, const std::vector<std::string>& schemas) noexcept {
  return guarded([&] { return owning(load_graph(path, {.schemas = schemas})); });
}

Result<Graph> Graph::from_json(const std::string& text) noexcept {
  return guarded([&] { return owning(graph_from_json(text)); });
}

Result<Graph> Graph::decompose(const Options& options) const noexcept {
  return guarded([&] {
    DecomposeOptions wanted{.target = target_of(options.target),
                            .keep = options.keep,
                            .functional = options.functional,
                            .checks = options.checks,
                            .partial = options.partial};
    if (!options.fold.empty()) wanted.fold = parse_folding(options.fold);
    for (const auto& [op, rule] : options.rules) wanted.rules[op] = to_stage(rule);
    for (const auto& [input, shape] : options.input_shapes)
      wanted.sizes.shapes[input].assign(shape.begin(), shape.end());
    wanted.sizes.symbols.insert(options.sizes.begin(), options.sizes.end());
    return owning(primref::decompose(Bridge::unwrap(*this), wanted));
  });
}

Result<std::vector<Misfit>> Graph::check(const std::string& target) const noexcept {
  return guarded([&] {
    std::vector<Misfit> misfits;
    for (const auto& [node, reason, remedy] : primref::check(Bridge::unwrap(*this), target_of(target)))
      misfits.push_back({node, reason, remedy});
    return misfits;
  });
}

Result<Program> Graph::program() const noexcept {
  return guarded([&] { return to_program(Bridge::unwrap(*this)); });
}

Result<std::vector<unsigned char>> Graph::weights(const std::string& input) const noexcept {
  return guarded([&] {
    for (const primref::Input& known : Bridge::unwrap(*this).inputs) {
      if (known.name != input || !known.weights) continue;
      const Storage storage = known.weights->load();
      const auto* first = reinterpret_cast<const unsigned char*>(storage.data.get());
      return std::vector<unsigned char>(first, first + storage.bytes);
    }
    fail(ErrorKind::value, "the graph has no weights for '{}'", input);
  });
}

Result<std::vector<std::string>> Graph::true_sizes(const std::string& output) const noexcept {
  return guarded([&] {
    for (const primref::Output& known : Bridge::unwrap(*this).outputs) {
      if (known.name == output) return known.host_sizes;
    }
    fail(ErrorKind::value, "the graph has no output '{}'", output);
  });
}

Result<std::string> Graph::stablehlo(const StableHloOptions& options) const noexcept {
  return guarded([&] {
    return to_stablehlo(Bridge::unwrap(*this), {options.keep, options.checks, options.embed_weights, options.donate,
                                                options.key, options.precision, options.compiler});
  });
}

Result<std::vector<std::string>> Graph::save_onnx(const std::string& path, const OnnxOptions& options) const noexcept {
  return guarded([&] {
    const std::vector<Path> written =
        primref::save_onnx(Bridge::unwrap(*this), path,
                           {.profile = is_json(options.target) ? onnx_profile_from_json(options.target)
                                                               : load_onnx_profile(options.target),
                            .opset = options.opset,
                            .checks = options.checks,
                            .input_names = options.input_names,
                            .output_names = options.output_names,
                            .dim_names = options.dim_names,
                            .external_data = options.external_data});
    return std::vector<std::string>(written.begin(), written.end());
  });
}

Result<std::vector<std::string>> Graph::save(const std::string& path) const noexcept {
  return guarded([&] {
    const std::vector<Path> written = save_graph(Bridge::unwrap(*this), path);
    return std::vector<std::string>(written.begin(), written.end());
  });
}

Result<std::string> Graph::print(const std::string& format) const noexcept {
  return guarded([&] { return to_format(Bridge::unwrap(*this), format); });
}

}  // namespace primref::pass
