// The data for the page in page/, which lays the graphs out in the browser.
#include <primref/graph/regions.h>
#include <primref/io/html_page.h>
#include <primref/io/json.h>
#include <primref/io/pictures.h>

#include "diagram.h"

namespace primref {
namespace {

constexpr std::string_view kBody =
#include "graph.html.inc"
    ;
constexpr std::string_view kStyle =
#include "graph.css.inc"
    ;
constexpr std::string_view kScript =
#include "graph.js.inc"
    ;

/// The pass hands a node's export metadata on, by pointer, to all that the node becomes. So a pointer of its own for
/// each node tells afterwards what came from where.
Graph with_tags(Graph graph) {
  for (Node& node : graph.nodes) {
    auto origin = std::make_shared<Origin>(node.origin ? *node.origin : Origin());
    origin->export_metadata = std::make_shared<std::string>();
    node.origin = std::move(origin);
    for_each_region(node, [&](size_t position, const Region*, const Graph& region) {
      node.args[position] = Value::Subgraph(std::make_shared<Graph>(with_tags(region)));
    });
  }
  return graph;
}

const void* tag_of(const Diagram::Box& box) {
  return box.node != nullptr && box.node->origin ? box.node->origin->export_metadata.get() : nullptr;
}

/// The position in the diagram before the pass of each tag's box.
using Ancestors = llvm::DenseMap<const void*, size_t>;

std::string wire_json(const Diagram::Wire& wire) {
  JsonObject json;
  json.string("name", wire.name).string("type", describe(*wire.value));
  const auto* tensor = wire.value->get_if<Tensor>();
  if (tensor != nullptr && !is_contiguous(*tensor)) json.string("strides", fmt::format("{}", tensor->strides()));
  if (wire.is_int32()) json.boolean("int32", true);
  return json.text();
}

std::string box_json(const Diagram::Box& box, const Ancestors& ancestors) {
  JsonObject json;
  json.string("kind", describe(box.kind)).string("title", box.title).raw("path", json_list(box.path, json_string));
  json.raw("operands", "[" + joined(box.operands, ",") + "]").raw("results", "[" + joined(box.results, ",") + "]");
  json.raw("details", json_list(box.details, [](const auto& detail) {
             return json_list(std::array{detail.first, detail.second}, json_string);
           }));
  if (box.node != nullptr) json.string("op", box.node->op->name());
  if (box.node != nullptr && box.node->origin) json.unless_empty("source", box.node->origin->source);
  if (const auto found = ancestors.find(tag_of(box)); found != ancestors.end())
    json.raw("from", std::to_string(found->second));
  return json.text();
}

std::string diagram_json(const Diagram& diagram, const Ancestors& ancestors) {
  return JsonObject()
      .raw("wires", json_lines(diagram.wires, wire_json))
      .raw("boxes", json_lines(diagram.boxes, [&](const Diagram::Box& box) { return box_json(box, ancestors); }))
      .text();
}

}  // namespace

std::string to_html(const Graph& graph, const DecomposeOptions& options, std::string_view title) {
  const Graph tagged = with_tags(graph);
  const Graph lowered = decompose(tagged, options);
  const Diagram before(tagged);
  Ancestors ancestors;
  for (size_t i = 0; i < before.boxes.size(); ++i) {
    if (const void* tag = tag_of(before.boxes[i])) ancestors[tag] = i;
  }
  JsonObject data;
  data.string("target", options.target.name);
  data.raw("before", diagram_json(before, Ancestors())).raw("after", diagram_json(Diagram(lowered), ancestors));
  return to_html(HtmlPage{.title = title, .style = kStyle, .body = kBody, .data = data.text(), .script = kScript});
}

}  // namespace primref
