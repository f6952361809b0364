// Measures boxes and frames, and draws them as SVG. Text goes in as text nodes only.

const LETTER = 7.25;
const SMALL_LETTER = 6.05;
const LONGEST_TEXT = 44;
const BOX_HEIGHT = 26;
const FOLDED_HEIGHT = 42;
const HEADING_HEIGHT = 22;
const LABEL_HEIGHT = 22;

function shortened(text) {
  const letters = [...text];
  return letters.length > LONGEST_TEXT ? letters.slice(0, LONGEST_TEXT - 1).join("") + "…" : text;
}

/** East Asian letters and emoji take two columns. */
const columns = (text) => sum([...shortened(text)], (letter) => (letter >= "\u2e80" ? 2 : 1));
const labelWidth = (wire) => columns(wire.type) * SMALL_LETTER + 6;
const headingOf = (group, isOpen) => `${isOpen ? "▾" : "▸"} ${group.title}`;

function noteOf(group) {
  if (!group.nodes) return "no nodes";
  const only = group.nodes === 1 && group.children.find(isNode);
  return only ? only.title : counted(group.nodes, "node");
}

/** A closed box has the labels of its wires side by side below it. */
function measure(item, isOpen) {
  if (item.children && (!item.parent || isOpen(item))) {
    const leastWidth = item.parent ? columns(headingOf(item, true)) * LETTER + 20 : 0;
    return layOut(item, (child) => measure(child, isOpen), { top: HEADING_HEIGHT - 6, side: 14, leastWidth });
  }
  const labels = sum(item.results, labelWidth);
  const outlets = new Map();
  let x = -labels / 2;
  for (const wire of item.results) {
    outlets.set(wire, x + labelWidth(wire) / 2);
    x += labelWidth(wire);
  }
  const text = item.children
    ? Math.max(columns(headingOf(item, false)) * LETTER, columns(noteOf(item)) * SMALL_LETTER, 70)
    : columns(item.title) * LETTER;
  const boxWidth = Math.max(text + 22, 2 * largest([...outlets.values()], Math.abs) + 22);
  const boxHeight = item.children ? FOLDED_HEIGHT : BOX_HEIGHT;
  const height = boxHeight + (item.results.length ? LABEL_HEIGHT : 0);
  return { boxWidth, boxHeight, outlets, height, width: Math.max(boxWidth, labels) };
}

function shape(parent, tag, attributes, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  if (text !== undefined) element.textContent = shortened(text);
  return parent.appendChild(element);
}

/** The layout of the whole graph, with the place of each item that is not folded away. */
function arrange(root, isOpen) {
  const layout = measure(root, isOpen);
  const places = new Map();
  const visit = ({ cells = [] }, x, y) => {
    for (const cell of cells) {
      places.set(cell.item, { x: x + cell.x, y: y + cell.y, width: cell.width, height: cell.height });
      visit(cell, x + cell.x, y + cell.y);
    }
  };
  visit(layout, 0, 0);
  return { layout, places, bounds: { x: 0, y: 0, width: layout.width, height: layout.height } };
}

/** Draws one horizontal band of a layout, because the browser spends time even on what is out of sight. */
class Drawing {
  elements = new Map();
  items = new Map();
  paths = [];

  constructor(world, layout, band) {
    this.band = band;
    const fragment = document.createDocumentFragment();
    this.drawContents(fragment, layout, 0, 0);
    world.replaceChildren(fragment);
  }

  meets(top, bottom) {
    return bottom >= this.band.top && top <= this.band.bottom;
  }

  drawContents(parent, { cells, edges }, x, y) {
    const courses = new Map();
    for (const { from, to, wire, start, end } of edges) {
      const [x1, y1, x2, y2] = [x + from.x + start, y + from.floor, x + to.x + end, y + to.y];
      if (!this.meets(y + from.y, y2)) continue;
      const isBox = to.item && !to.cells;
      const tip = isBox ? y2 - 4 : y2;
      const middle = (y1 + tip) / 2;
      const top = y + from.y + (from.boxHeight ?? from.height);
      const course = `M${x1} ${top}V${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${tip}V${y2}`;
      courses.set(wire, (courses.get(wire) ?? "") + course + (isBox ? "m-3 -5l3 4l3 -4" : ""));
    }
    for (const [wire, d] of courses) {
      this.paths.push([wire, shape(parent, "path", { d, class: wire.int32 ? "wire int32" : "wire" })]);
    }
    for (const cell of cells) {
      const [centre, top] = [x + cell.x, y + cell.y];
      if (!this.meets(top, top + cell.height)) continue;
      const drawn = cell.cells ? this.drawFrame(parent, cell, centre, top) : this.drawBox(parent, cell, centre, top);
      this.elements.set(cell.item, drawn);
      this.items.set(drawn, cell.item);
    }
  }

  drawFrame(parent, cell, x, y) {
    const { width, height } = cell;
    const frame = shape(parent, "g", { class: cell.item.isRewrite ? "frame rewrite" : "frame" });
    const left = x - width / 2;
    shape(frame, "rect", { x: left, y, width, height, rx: 9 });
    this.drawContents(frame, cell, x, y);
    const heading = shape(frame, "g", { class: "heading" });
    shape(heading, "rect", { x: left, y, width, height: HEADING_HEIGHT });
    if (this.band.hasText) shape(heading, "text", { x: left + 9, y: y + 12 }, headingOf(cell.item, true));
    return heading;
  }

  drawBox(parent, { item, boxWidth, boxHeight, outlets }, x, y) {
    const box = shape(parent, "g", { class: `box ${item.kind ?? "folded"}` });
    const rx = item.kind === "input" || item.kind === "output" ? boxHeight / 2 : 6;
    shape(box, "rect", { x: x - boxWidth / 2, y, width: boxWidth, height: boxHeight, rx });
    if (!this.band.hasText) return box;
    shape(box, "text", { x, y: y + 13, class: "name" }, item.children ? headingOf(item, false) : item.title);
    if (item.children) shape(box, "text", { x, y: y + 30, class: "note" }, noteOf(item));
    for (const [wire, offset] of outlets) {
      const label = shape(parent, "g", { class: wire.int32 ? "label int32" : "label" });
      const [centre, top, width] = [x + offset, y + boxHeight + 6, labelWidth(wire) - 2];
      shape(label, "rect", { x: centre - width / 2, y: top, width, height: 13, rx: 4 });
      shape(label, "text", { x: centre, y: top + 6.5 }, wire.type);
    }
    return box;
  }
}
