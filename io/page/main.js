// The page's state: what is folded, chosen and searched for.

const FIRST_VIEW_BOXES = 40;

buildTrees(data);
const searchBox = document.getElementById("search");
const panes = [
  new Pane(document.getElementById("before"), data.before, "Before", click),
  new Pane(document.getElementById("after"), data.after, `After: ${data.target}`, click),
];
const allGroups = panes.flatMap((pane) => [...pane.graph.groups.values()]);
const unfolded = new Set();
const isOpen = (group) => unfolded.has(group.key);
let chosen;
let matches = [];

/** Unfolds what holds most of a graph, what each op became, and then whole levels while the picture stays small. */
function unfoldFirstLevels() {
  for (const { graph } of panes) {
    for (const group of graph.groups.values()) {
      if (group.isRewrite || group.nodes > graph.root.nodes / 2) unfolded.add(group.key);
    }
  }
  const shown = (group) => group.children.flatMap((item) => (item.children && isOpen(item) ? shown(item) : [item]));
  for (;;) {
    const items = shown(data.before.root);
    const level = items.filter((item) => item.nodes > 1);
    if (!level.length || items.length + sum(level, (group) => group.children.length - 1) > FIRST_VIEW_BOXES) return;
    for (const group of level) unfolded.add(group.key);
  }
}

function redraw() {
  for (const pane of panes) pane.draw(isOpen);
}

function redrawFromTop() {
  redraw();
  for (const pane of panes) pane.showTop();
}

function fillSidebar() {
  const isSearching = searchBox.value.trim() !== "";
  const sidebar = document.getElementById("sidebar");
  const parts = chosen ? details(chosen, choose) : isSearching ? matchList(matches, choose) : overview(search);
  sidebar.replaceChildren(...parts);
  sidebar.scrollTop = 0;
}

/** Brings a box and its counterparts into view. In the pane that was clicked, the box stays where it is. */
function choose(box, clicked) {
  chosen = box;
  const boxes = box ? [box, ...box.links] : [];
  const spot = box && clicked?.spotOf(box);
  const folded = boxes.flatMap((each) => [...groupsAround(each)]).filter((group) => !isOpen(group));
  for (const group of folded) unfolded.add(group.key);
  if (folded.length) redraw();
  const marks = { match: matches, chosen: boxes.slice(0, 1), linked: boxes.slice(1) };
  for (const pane of panes) {
    pane.mark(marks, new Set(box ? [...box.operands, ...box.results] : []));
    const own = boxes.filter((each) => each.graph === pane.graph);
    if (spot && pane === clicked) pane.pin(box, spot);
    else if (own.length) pane.showBoxes(own);
  }
  fillSidebar();
}

/** The group stays where it is, and its twin comes level with it. */
function toggle(group, clicked) {
  const spot = clicked.spotOf(group);
  if (!unfolded.delete(group.key)) unfolded.add(group.key);
  redraw();
  for (const pane of panes) pane.pin(pane.graph.groups.get(group.key), spot);
}

function click(item, pane) {
  if (item?.children) toggle(item, pane);
  else choose(item, pane);
}

/** A box matches if each word is somewhere in its text. */
function search(query) {
  searchBox.value = query;
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const isMatch = (box) => {
    const types = box.results.map((wire) => wire.type);
    box.text ??= [box.title, box.op, box.name, box.module, box.source, ...types].join("\n").toLowerCase();
    return words.every((word) => box.text.includes(word));
  };
  matches = words.length ? panes.flatMap((pane) => pane.graph.boxes.filter(isMatch)) : [];
  choose(undefined);
}

searchBox.oninput = () => search(searchBox.value);
searchBox.onkeydown = ({ key, shiftKey }) => {
  if (key !== "Enter" || !matches.length) return;
  const now = matches.indexOf(chosen);
  choose(matches.at(shiftKey ? Math.max(now, 0) - 1 : (now + 1) % matches.length));
};
document.onkeydown = (event) => {
  if (event.key === "Escape") search(chosen ? searchBox.value : "");
  else if (event.key === "/" && event.target !== searchBox) searchBox.select();
  else return;
  event.preventDefault();
};
document.getElementById("unfold").onclick = () => {
  for (const group of allGroups) unfolded.add(group.key);
  redrawFromTop();
};
document.getElementById("fold").onclick = () => {
  for (const group of allGroups) if (!group.isRewrite) unfolded.delete(group.key);
  redrawFromTop();
};

document.getElementById("title").textContent = document.title;
unfoldFirstLevels();
redrawFromTop();
fillSidebar();
