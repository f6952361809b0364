// From the data to a tree for each graph. A group is a run of boxes, so edges between groups never form a cycle.

const MOST_CHILDREN = 120;

const isNode = (box) => box.op !== undefined;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Replaces positions by objects, and gives each box and wire its way back. */
function connect(graph) {
  for (const wire of graph.wires) wire.readers = [];
  graph.boxes.forEach((box, position) => {
    Object.assign(box, { graph, first: position, last: position, links: [], module: box.path.join(".") });
    box.operands = box.operands.map((wire) => graph.wires[wire]);
    box.results = box.results.map((wire) => graph.wires[wire]);
    box.name = box.results.map((wire) => wire.name).join(", ");
    for (const wire of box.operands) wire.readers.push(box);
    for (const wire of box.results) wire.producer = box;
  });
}

/** Links each node to what it became, and each input and output to its twin. */
function link(before, after) {
  const identity = (box) => JSON.stringify(box.kind === "weight" ? box.name : [box.kind, box.title, box.path]);
  const ends = new Map(before.boxes.filter((box) => !isNode(box)).map((box) => [identity(box), box]));
  for (const box of after.boxes) {
    const ancestor = isNode(box) ? before.boxes[box.from] : ends.get(identity(box));
    ancestor?.links.push(box);
    if (ancestor) box.links.push(ancestor);
  }
}

/** A group's key is the same in both graphs, so that they fold together. */
function groupBoxes(graph) {
  const root = { children: [] };
  const calls = new Map();
  const open = [root];
  for (const box of graph.boxes) {
    const frames = box.path.map((title, depth) => ({ title, id: JSON.stringify(box.path.slice(0, depth + 1)) }));
    const ancestor = box.from === undefined ? undefined : box.links[0];
    if (ancestor?.links.length > 1) frames.push({ title: ancestor.title, id: box.from, isRewrite: true });
    let depth = 0;
    while (depth < frames.length && open[depth + 1]?.id === frames[depth].id) ++depth;
    open.length = depth + 1;
    for (const frame of frames.slice(depth)) {
      calls.set(frame.id, (calls.get(frame.id) ?? 0) + 1);
      const group = { ...frame, key: `${frame.id} ${calls.get(frame.id)}`, children: [] };
      open.at(-1).children.push(group);
      open.push(group);
    }
    open.at(-1).children.push(box);
  }
  return root;
}

/** Cuts a long list into groups, which keeps each layout small in a graph without modules. */
function inChunks(children, key) {
  if (children.length <= MOST_CHILDREN) return children;
  const size = MOST_CHILDREN / 2;
  const count = Math.ceil(children.length / size);
  const chunks = Array.from({ length: count }, (_, i) => ({
    title: `part ${i + 1} of ${count}`,
    key: `${key} part ${i} of ${count}`,
    children: children.slice(i * size, (i + 1) * size),
  }));
  return inChunks(chunks, key);
}

/** Works out what a group spans, and which wires enter and leave it. */
function complete(group, groups) {
  group.children = inChunks(group.children, group.key);
  groups.set(group.key, group);
  for (const child of group.children) {
    child.parent = group;
    if (child.children) complete(child, groups);
  }
  group.first = group.children[0]?.first;
  group.last = group.children.at(-1)?.last;
  group.nodes = group.children.reduce((sum, child) => sum + (child.nodes ?? Number(isNode(child))), 0);
  const operands = new Set(group.children.flatMap((child) => child.operands));
  group.operands = [...operands].filter((wire) => wire.producer.first < group.first);
  const results = group.children.flatMap((child) => child.results);
  group.results = results.filter((wire) => wire.readers.at(-1)?.first > group.last);
}

function buildTrees({ before, after }) {
  connect(before);
  connect(after);
  link(before, after);
  for (const graph of [before, after]) {
    graph.root = groupBoxes(graph);
    graph.groups = new Map();
    complete(graph.root, graph.groups);
  }
}

function* groupsAround(item) {
  for (let group = item.parent; group?.parent; group = group.parent) yield group;
}
