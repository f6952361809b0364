// The sidebar's parts: a box's details, the search's matches, and the count of each op.

const LONGEST_LIST = 100;

function element(tag, children, properties) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of [children].flat()) made.append(child);
  return made;
}

/** A long name breaks between its words. */
function breakable(text) {
  return element("span", text.split(/(?<=[^_][._/])/).flatMap((word) => [word, element("wbr", [])]));
}

function definitions(pairs) {
  const entry = ([term, text]) => [element("dt", breakable(term)), element("dd", breakable(text))];
  return element("dl", pairs.flatMap(entry));
}

function linkList(boxes, choose, note = (box) => (box.name === box.title ? "" : box.name)) {
  const links = boxes.slice(0, LONGEST_LIST).map((box) =>
    element("button", [box.title, note(box)].map(breakable), { className: "link", onclick: () => choose(box) }),
  );
  if (boxes.length > LONGEST_LIST) links.push(element("p", `and ${boxes.length - LONGEST_LIST} more`));
  return links;
}

function part(id, heading, contents) {
  return contents.length ? [element("div", [element("h3", heading), ...contents], { id })] : [];
}

function details(box, choose) {
  const isBefore = box.graph === data.before;
  const facts = [["op", box.op], ["module", box.module], ["source", box.source]].filter(([, text]) => text);
  const results = box.results.map((wire) => [wire.name, wire.type + (wire.strides ? ` strides ${wire.strides}` : "")]);
  const lineage = linkList(box.links, choose);
  if (isBefore && isNode(box) && !lineage.length) {
    lineage.push(element("p", "Nothing: it changed nothing, repeated another node, or was not used."));
  }
  const neighbours = (boxes) => linkList([...new Set(boxes)], choose);
  return [
    element("h2", box.title),
    ...(box.kind === "unknown" ? [element("p", "primref does not know this op, and passes it through.")] : []),
    definitions(isNode(box) ? facts : box.details),
    ...part("arguments", "Arguments", isNode(box) && box.details.length ? [definitions(box.details)] : []),
    ...part("results", "Results", results.length ? [definitions(results)] : []),
    ...part("lineage", isBefore ? "Became" : "Came from", lineage),
    ...part("reads", "Reads", neighbours(box.operands.map((wire) => wire.producer))),
    ...part("readers", "Read by", neighbours(box.results.flatMap((wire) => wire.readers))),
  ];
}

function matchList(matches, choose) {
  const side = (graph, name) => {
    const boxes = matches.filter((box) => box.graph === graph);
    return part(`matches-${name}`, `${boxes.length} ${name}`, linkList(boxes, choose, (box) => box.module || box.name));
  };
  return [
    element("h2", matches.length ? `${matches.length} found` : "Nothing found"),
    ...(matches.length ? [element("p", "Enter steps through them.")] : []),
    ...side(data.before, "before"),
    ...side(data.after, "after"),
  ];
}

function overview(search) {
  const counts = new Map();
  [data.before, data.after].forEach((graph, side) => {
    for (const box of graph.boxes.filter(isNode)) {
      if (!counts.has(box.op)) counts.set(box.op, { box, sides: [0, 0] });
      ++counts.get(box.op).sides[side];
    }
  });
  const rows = [...counts.values()]
    .sort((a, b) => a.box.title.localeCompare(b.box.title))
    .map(({ box, sides }) => {
      const name = element("button", breakable(box.title), { className: "link", onclick: () => search(box.op) });
      return element("tr", [name, ...sides.map((count) => String(count || "–"))].map((cell) => element("td", cell)));
    });
  return [
    element("h2", "Ops"),
    element("p", "Click a module to unfold it, and an op to see what it became."),
    element("p", "Drag or scroll to move; hold Ctrl to zoom."),
    element("table", [element("tr", ["op", "before", "after"].map((text) => element("th", text))), ...rows]),
  ];
}
