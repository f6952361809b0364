// The module around a graph: `@main`, its arguments and results, and the weights.
#include <llvm/ADT/StringExtras.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/io/stablehlo.h>
#include <primref/refs/refs.h>

#include "emit/entry_point.h"
#include "formats.h"
#include "table.h"

namespace primref {
namespace {

using emit::EntryPoint;
using Sink = llvm::function_ref<void(std::string_view)>;

void write_hex(const Storage& storage, size_t bytes, Sink sink) {
  constexpr size_t kPiece = 1 << 16;
  std::string digits;
  for (size_t start = 0; start < bytes; start += kPiece) {
    digits.resize(2 * std::min(kPiece, bytes - start));
    for (size_t i = 0; i < digits.size() / 2; ++i) {
      const auto byte = std::to_integer<unsigned>(storage.data.get()[start + i]);
      digits[2 * i] = llvm::hexdigit(byte >> 4);
      digits[2 * i + 1] = llvm::hexdigit(byte & 15);
    }
    sink(digits);
  }
}

hlo::Module module_for(const Graph& graph, const StableHloOptions& options) {
  if (!llvm::is_contained(std::array{"default", "high", "highest"}, options.precision))
    fail(ErrorKind::value, "the precision is '{}', but must be default, high or highest", options.precision);
  if (!llvm::is_contained(std::array{"auto", "xla", "iree"}, options.compiler))
    fail(ErrorKind::value, "the compiler is '{}', but must be auto, xla or iree", options.compiler);
  // Only IREE runs a module with dynamic shapes as it is.
  const auto is_dynamic = [](const Node& node) {
    bool found = false;
    Value(node.results).for_each_tensor([&](const Tensor& result) { found = found || !is_concrete(result.shape()); });
    node.for_each_operand([&](const Tensor& operand) { found = found || !is_concrete(operand.shape()); });
    return found;
  };
  return {.ops = &ops_for(graph),
          .is_for_iree = options.compiler == "auto" ? any_node(graph, is_dynamic) : options.compiler == "iree",
          .precision = llvm::StringRef(options.precision).upper()};
}

class ModuleWriter {
 public:
  ModuleWriter(const Graph& source, const StableHloOptions& options)
      : graph_(
            emit::lowered_for(source, {.target = stablehlo_target(), .keep = options.keep, .checks = options.checks})),
        module_(module_for(graph_, options)),
        donates_(options.donate) {
    Target kept{.registry = &ops_for(source)};
    keep_ops(kept, options.keep, source);
    main_.kept = kept.ops;
    // In half precision, the explicit form has another overload in the place of these.
    if (kept.lists(aten().mm)) main_.kept.insert(&aten().mm_dtype);
    if (kept.lists(aten().bmm)) main_.kept.insert(&aten().bmm_dtype);
    if (auto restored = hlo::with_kept_indexing_in_place(graph_, kept.ops)) graph_ = std::move(*restored);
    entry_.emplace(graph_, main_, EntryPoint::Options{options.embed_weights, options.key});
    hlo::Ssas results;
    for (const EntryPoint::Result& result : entry_->results) results.push_back(result.value);
    body_ = main_.finish(results);
  }

  std::vector<StoredTensor> stored_weights() const { return entry_->stored_weights(); }

  void write(Sink sink, std::string_view weights_file = "") const {
    const auto argument = [&](const EntryPoint::Argument& one) {
      const bool is_donated = donates_ && one.new_value;
      return fmt::format("{} {{primref.name = {}{}}}", hlo::declaration_of(one.value), hlo::quoted(one.name),
                         is_donated ? fmt::format(", tf.aliasing_output = {} : i32", *one.new_value) : "");
    };
    const auto result = [](const EntryPoint::Result& one) {
      return fmt::format("{} {{primref.name = {}}}", hlo::type_of(one.value), hlo::quoted(one.name));
    };
    const std::string attributes =
        weights_file.empty() ? "" : fmt::format("attributes {{primref.weights = {}}} ", hlo::quoted(weights_file));
    sink(fmt::format("module @primref {}{{\n  func.func public @main({}) -> ({}) {{\n", attributes,
                     joined(entry_->arguments, ", ", argument), joined(entry_->results, ", ", result)));
    for (const auto& [weight, value] : main_.weights) {
      const int64_t bytes = product(value.shape).value() * size_of(value.dtype);
      sink(fmt::format("    {} = stablehlo.constant dense<{}", hlo::names_of(value), bytes > 0 ? "\"0x" : ""));
      write_hex(emit::packed_weights(*weight), bytes, sink);
      sink(fmt::format("{}> : {} loc({})\n", bytes > 0 ? "\"" : "", hlo::type_of(value), hlo::quoted(weight->name)));
    }
    sink(body_);
    sink("  }\n" + module_.private_functions + "}\n");
  }

 private:
  Graph graph_;
  hlo::Module module_;
  bool donates_;
  hlo::Function main_{module_};
  std::optional<EntryPoint> entry_;
  std::string body_;
};

}  // namespace

std::string to_stablehlo(const Graph& graph, const StableHloOptions& options) {
  std::string text;
  ModuleWriter(graph, options).write([&](std::string_view piece) { text += piece; });
  return text;
}

std::vector<Path> save_stablehlo(const Graph& graph, const Path& path, const StableHloOptions& options,
                                 bool with_weights) {
  const ModuleWriter writer(graph, options);
  return save_beside_weights(path, with_weights ? writer.stored_weights() : std::vector<StoredTensor>(),
                             [&](OutputFile& file, std::string_view weights_file) {
                               writer.write([&](std::string_view piece) { file.write(piece); }, weights_file);
                             });
}

}  // namespace primref
