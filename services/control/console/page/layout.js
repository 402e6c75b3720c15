// Places a graph's nodes in columns, or in one column if the window is narrow. All sizes are in pixels.

const cardHeight = 96, plainHeight = 62, rowHeight = 30, cardGap = 20, rowGap = 4, footing = 6;
const narrowest = 200, widest = 290, leastGap = 56, mostGap = 220;
const stackBelow = 640, gutter = 34;
// A column with more cards than this shows each on one line.
const mostCards = 8;
// A node with very many inputs stays this near to the first, and so on the first screen.
const reach = 200;

// layout returns the size of the drawing, a box for each node but tables, and a path for each edge.
export function layout(nodes, available) {
  const boxes = new Map(), columns = [];
  for (const node of nodes) {
    if (node.role === 'table') {
      const box = boxes.get(node.inputs[0]);
      boxes.set(node.id, box);
      box.tables.push(node);
    } else {
      const column = Math.max(-1, ...node.inputs.map(id => boxes.get(id).column)) + 1;
      boxes.set(node.id, { node, column, tables: [] });
    }
  }
  const all = [...new Set(boxes.values())];
  const last = Math.max(0, ...all.filter(box => box.node.role !== 'sink').map(box => box.column)) + 1;
  for (const box of all) {
    if (box.node.role === 'sink') box.column = last;
    (columns[box.column] ??= []).push(box);
  }
  // ports has, by a node's id, its box and how far down that its edges meet it.
  const ports = new Map();
  for (const box of all) {
    box.compact = box.node.role !== 'source' && columns[box.column].length > mostCards;
    box.head = box.compact ? rowHeight - rowGap : box.node.units.length ? cardHeight : plainHeight;
    box.height = box.head + (box.tables.length && box.tables.length * rowHeight + footing);
    box.gap = box.compact ? rowGap : cardGap;
    ports.set(box.node.id, { box, offset: box.head / 2 });
    box.tables.forEach((table, i) => ports.set(table.id, { box, offset: box.head + (i + 0.5) * rowHeight }));
  }
  const edges = all.flatMap(({ node }) => node.inputs.map(from => ({ from, to: node.id, stops: [ports.get(from), ports.get(node.id)] })));
  const width = (available < stackBelow ? stack : spread)(columns, edges, available);
  return { boxes: all, edges, width, height: Math.max(0, ...all.map(box => box.y + box.height), ...edges.flatMap(e => e.stops.map(level))) };
}

const level = port => port.box.y + port.offset;

// stack puts each box under the last, and a sink under what it writes, with the edges as arcs at the left.
function stack(columns, edges, available) {
  let y = 0;
  const isSink = box => box.node.role === 'sink';
  const sinks = Map.groupBy(edges.filter(({ stops }) => isSink(stops[1].box)), ({ stops }) => stops[0].box);
  for (const box of columns.flat().filter(b => !isSink(b)).flatMap(b => [b, ...(sinks.get(b) ?? []).map(({ stops }) => stops[1].box)])) {
    Object.assign(box, { x: gutter, y, width: available - gutter });
    y += box.height + box.gap;
  }
  for (const edge of edges) {
    const [from, to] = edge.stops.map(level);
    const bow = gutter - Math.min(gutter * 1.25, 14 + Math.abs(to - from) / 12);
    edge.path = `M${gutter} ${from}C${bow} ${from} ${bow} ${to} ${gutter} ${to}`;
  }
  return available;
}

// spread puts the columns side by side, with each box as level with its inputs as the others allow.
function spread(columns, edges, available) {
  const gaps = columns.length - 1;
  const width = Math.max(narrowest, Math.min(widest, (available - gaps * 1.5 * leastGap) / columns.length));
  const gap = Math.max(leastGap, Math.min(mostGap, (available - columns.length * width) / Math.max(1, gaps)));
  const used = columns.length * width + gaps * gap, left = Math.max(0, (available - used) / 2);
  addLanes(columns, edges);
  const feeds = Map.groupBy(edges.flatMap(({ stops }) => stops.slice(1).map((to, i) => ({ from: stops[i], to }))), hop => hop.to.box);
  columns.forEach((column, i) => {
    for (const box of column) {
      const levels = (feeds.get(box) ?? []).map(hop => level(hop.from));
      const mean = levels.reduce((a, b) => a + b, 0) / levels.length;
      Object.assign(box, { x: left + i * (width + gap), width, y: i ? Math.min(mean, Math.min(...levels) + reach) - box.head / 2 : 0 });
    }
    separate(column.sort((a, b) => (i ? a.y + a.head / 2 - (b.y + b.head / 2) : 0)));
  });
  const top = Math.min(...columns.flat().map(box => box.y));
  for (const box of columns.flat()) box.y = Math.round(box.y - top);
  for (const edge of edges) {
    edge.path = edge.stops.slice(1).map((to, i) => {
      const from = edge.stops[i], x = from.box.x + width;
      return `${i ? 'L' : 'M'}${x} ${level(from)}C${x + gap / 2} ${level(from)} ${x + gap / 2} ${level(to)} ${to.box.x} ${level(to)}`;
    }).join('');
  }
  return Math.floor(left + used);
}

// addLanes gives an edge an empty box in each column that it passes, so that it goes behind no card.
function addLanes(columns, edges) {
  const lanes = new Map();
  for (const edge of edges) {
    const [from, to] = edge.stops;
    for (let column = from.box.column + 1; column < to.box.column; column++) {
      const key = `${column} ${edge.from}`;
      if (!lanes.has(key)) {
        lanes.set(key, { box: { head: 12, height: 12, gap: rowGap }, offset: 6 });
        columns[column].push(lanes.get(key).box);
      }
      edge.stops.splice(-1, 0, lanes.get(key));
    }
  }
}

// separate moves boxes, in order, as little as keeps them apart: those that touch move as one, to their mean.
function separate(column) {
  const runs = [];
  let above = 0;
  for (const box of column) {
    let run = { size: 1, total: box.y - above };
    box.y = above;
    above += box.height + box.gap;
    while (runs.length && runs.at(-1).total / runs.at(-1).size > run.total / run.size) {
      const previous = runs.pop();
      run = { size: previous.size + run.size, total: previous.total + run.total };
    }
    runs.push(run);
  }
  runs.flatMap(run => Array(run.size).fill(run.total / run.size)).forEach((shift, i) => { column[i].y += shift; });
}
