// Lays one group out in layers, from the top down. A wire that skips layers has one lane, whatever reads it.
//
// A cell is a child, a piece of a lane, or a port on the group's border. It has a width and a height, and may have
// `inlets` and `outlets`: maps from a wire to its offset from the cell's centre.

const GAP = 16;
const LANE = 10;
const SWEEPS = 4;

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value, least = 0) => items.reduce((most, item) => Math.max(most, value(item)), least);
const lane = (wire, rank) => ({ wire, rank, width: 0, height: 0, above: [], below: [] });

/** As early as its operands allow; then as late as its readers allow, which keeps weights beside their use. */
function rankCells(cells, producers) {
  for (const cell of cells) cell.rank = 1 + largest(cell.item.operands, (wire) => producers.get(wire).rank);
  const firstUse = new Map();
  for (const cell of cells.toReversed()) {
    if (firstUse.has(cell)) cell.rank = firstUse.get(cell) - 1;
    for (const wire of cell.item.operands) {
      const producer = producers.get(wire);
      firstUse.set(producer, Math.min(firstUse.get(producer) ?? Infinity, cell.rank));
    }
  }
  // Nodes without edges would all line up at the top, so each goes below the cell that precedes it.
  cells.forEach((cell, i) => {
    const { item } = cell;
    if (i && isNode(item) && !item.operands.length && !item.results.length) cell.rank = cells[i - 1].rank + 1;
  });
}

/** Joins neighbouring layers by edges, adding lanes where a wire goes further. */
function route(layers, readers, producers) {
  const edges = [];
  const join = (from, to, wire) => {
    const edge = { from, to, wire, start: from.outlets?.get(wire) ?? 0, end: to.inlets?.get(wire) ?? 0 };
    from.below.push(edge);
    to.above.push(edge);
    edges.push(edge);
    return to;
  };
  const ends = new Map(producers);
  for (const cell of readers.toSorted((a, b) => a.rank - b.rank)) {
    for (const wire of cell.item?.operands ?? [cell.wire]) {
      let end = ends.get(wire);
      while (end.rank + 1 < cell.rank) {
        for (const edge of end.below) edge.isBranch ||= edge.wire === wire && !end.item;
        end = join(end, lane(wire, end.rank + 1), wire);
        layers[end.rank].push(end);
      }
      ends.set(wire, end);
      join(end, cell, wire);
    }
  }
  return edges;
}

/** Moves each cell as near to its wish as order and spacing allow, by pooling neighbours that collide. */
function settle(layer) {
  const pools = [];
  let offset = 0;
  layer.forEach((cell, i) => {
    const left = layer[i - 1];
    if (left) offset += (left.width + cell.width) / 2 + (left.item || cell.item ? GAP : LANE);
    cell.offset = offset;
    const pool = { start: i, weight: cell.pull, total: cell.pull * (cell.wish - offset) };
    while (pools.length && pools.at(-1).total / pools.at(-1).weight > pool.total / pool.weight) {
      const { start, weight, total } = pools.pop();
      Object.assign(pool, { start, weight: pool.weight + weight, total: pool.total + total });
    }
    pools.push(pool);
  });
  pools.forEach(({ start, weight, total }, i) => {
    for (const cell of layer.slice(start, pools[i + 1]?.start)) cell.x = total / weight + cell.offset;
  });
}

/** Draws each cell towards its neighbours above or below. Lanes pull hardest, and their branches least. */
function sweep(layers, { above, below, reorder }) {
  const strength = (edge) => (edge.isBranch ? 0.02 : edge.from.item || edge.to.item ? 1 : 8);
  for (const layer of layers) {
    for (const cell of layer) {
      const ups = above ? cell.above : [];
      const downs = below ? cell.below : [];
      const pull = sum(ups, strength) + sum(downs, strength);
      const total =
        sum(ups, (edge) => strength(edge) * (edge.from.x + edge.start - edge.end)) +
        sum(downs, (edge) => strength(edge) * (edge.to.x + edge.end - edge.start));
      const hasEdges = cell.above.length + cell.below.length > 0;
      cell.wish = pull ? total / pull : hasEdges ? (cell.x ?? 0) : 0;
      cell.pull = pull || 0.01;
    }
    if (reorder) layer.sort((a, b) => a.wish - b.wish);
    settle(layer);
  }
}

function placeAcross(layers) {
  const upwards = layers.toReversed();
  for (let i = 0; i < SWEEPS; ++i) {
    sweep(layers, { above: true, reorder: true });
    sweep(upwards, { below: true, reorder: true });
  }
  for (let i = 0; i < 2 * SWEEPS; ++i) sweep(i % 2 ? layers : upwards, { above: true, below: true });
}

/** A box without inlets of its own takes its edges in the order in which they arrive. */
function spreadInlets(cell) {
  const edges = cell.above.toSorted((a, b) => a.from.x + a.start - b.from.x - b.start);
  const step = Math.min(18, (cell.boxWidth - 16) / edges.length);
  edges.forEach((edge, i) => (edge.end = (i - (edges.length - 1) / 2) * step));
}

/** Returns the group's size and ports, and its cells and edges, with x measured from its centre. */
function layOut(group, measure, { top, side, leastWidth }) {
  const cells = group.children.map((item) => ({ item, above: [], below: [], ...measure(item) }));
  const entries = group.operands.map((wire) => lane(wire, 0));
  const producers = new Map(entries.map((cell) => [cell.wire, cell]));
  for (const cell of cells) for (const wire of cell.item.results) producers.set(wire, cell);
  rankCells(cells, producers);
  const lastRank = 1 + largest(cells, (cell) => cell.rank);
  const exits = group.results.map((wire) => lane(wire, lastRank));
  const layers = Array.from({ length: lastRank + 1 }, () => []);
  for (const cell of [...entries, ...cells, ...exits]) layers[cell.rank].push(cell);
  const edges = route(layers, [...cells, ...exits], producers);
  placeAcross(layers);

  const all = layers.flat();
  const left = -largest(all, (cell) => cell.width / 2 - cell.x, -Infinity);
  const right = largest(all, (cell) => cell.width / 2 + cell.x, -Infinity);
  for (const cell of all) cell.x -= (left + right) / 2;
  for (const cell of cells) if (!cell.inlets) spreadInlets(cell);
  let y = 0;
  layers.forEach((layer, rank) => {
    const height = rank ? largest(layer, (cell) => cell.height) : top;
    for (const cell of layer) Object.assign(cell, { y, floor: y + height });
    // Edges that go far sideways need room to turn.
    const below = layer.flatMap((cell) => cell.below);
    const reach = largest(below, (edge) => Math.abs(edge.to.x + edge.end - edge.from.x - edge.start));
    y += height + (rank < lastRank ? 12 + Math.min(48, reach / 7) : 0);
  });
  const ports = (border) => new Map(border.map((cell) => [cell.wire, cell.x]));
  const width = Math.max(right - left + 2 * side, leastWidth);
  return { width, height: y, inlets: ports(entries), outlets: ports(exits), cells, edges };
}
