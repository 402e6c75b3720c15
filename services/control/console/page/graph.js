// Draws a pipeline: links for its nodes, over a drawing of its edges.

import { h } from './dom.js';
import { lineage } from './figures.js';
import { brief, kind, link, rate, tone, troubled } from './format.js';
import { layout } from './layout.js';
import { badge, bar, mark } from './parts.js';

const icons = {
  source: 'M3 5c0-3 12-3 12 0s-12 3-12 0v8c0 3 12 3 12 0V5M3 9c0 3 12 3 12 0',
  view: 'M2 4c7 0 4 5 10 5h4M2 14c7 0 4-5 10-5M13 6l3 3-3 3',
  sink: 'M9 2v9M5.5 7.5 9 11l3.5-3.5M3 11v4h12v-4',
  topic: 'M3 5h12M3 9h12M3 13h8',
};

// graph draws the nodes that match the search and all that they touch, in the given width.
export function graph({ pipeline, nodes, selected, search, width }) {
  const found = lineage(nodes, node => `${node.name} ${node.target}`.toLowerCase().includes(search.trim().toLowerCase()));
  const shown = nodes.filter(node => found.has(node.id)).map(node => ({ ...node, inputs: node.inputs.filter(id => found.has(id)) }));
  if (!shown.length) return h('p.nothing', {}, nodes.length ? 'No table, view or sink has such a name.' : 'This pipeline has nothing to run yet.');

  const byID = new Map(shown.map(node => [node.id, node]));
  const lit = byID.has(selected) ? lineage(shown, node => node.id === selected) : found;
  const anchor = (selector, node, ...children) => h(selector, {
    href: link(pipeline, node.id === selected ? '' : node.id), title: node.name,
    'data-key': node.id, 'data-role': node.role, 'data-dim': !lit.has(node.id), 'aria-current': node.id === selected,
  }, children);
  // Tables have no rates of their own, and Kafka's topics none at all.
  const moving = node => (node.role === 'table' ? moving(byID.get(node.inputs[0])) : !node.units.length || node.rate > 0);

  const placed = layout(shown, width);
  return h('div.canvas', { style: `width: ${placed.width}px; height: ${placed.height}px` },
    h('svg', { width: placed.width, height: placed.height, 'aria-hidden': true }, placed.edges.map(({ from, to, path }) => h('path.edge', {
      d: path, 'data-key': `${from} ${to}`, 'data-dim': !lit.has(from) || !lit.has(to),
      'data-moving': moving(byID.get(from)) && moving(byID.get(to)),
    }))),
    placed.boxes.map(({ node, tables, compact, x, y, width: across, height, head }) => h('div.card', {
      'data-key': node.id, 'data-trouble': troubled(node.state), 'data-tone': tone(node.state),
      style: `left: ${x}px; top: ${y}px; width: ${across}px; height: ${height}px; --head: ${head}px`,
    },
    compact ? anchor('a.node.line', node, line(node)) : anchor('a.node.head', node, card(node)),
    tables.map(t => anchor('a.node.row', t, row(t))))));
}

const name = node => h('span.name', {}, node.name);
const speed = node => h('span.rate', {}, h('b', {}, rate(node.rate)), '/s');

function card(node) {
  const lag = node.role !== 'source' && h('span.lag', {}, 'lag ', h('b', {}, brief(node.lag)));
  return [
    h('span.icon', {}, h('svg', { viewBox: '0 0 18 18', 'aria-hidden': true }, h('path', { d: icons[node.role] }))),
    name(node),
    h('span.kind', {}, kind(node), node.target && ` · ${node.target}`),
    node.units.length > 0 && h('span.figures', {}, node.measured && [speed(node), lag], badge(node.state)),
  ];
}

const line = node => [
  node.state && mark(node.state), name(node),
  node.lag > 0 && h('span.lag', {}, 'lag ', h('b', {}, brief(node.lag))), node.measured && speed(node),
];

function row(table) {
  if (table.problem) return [name(table), mark(table.state), h('span.note', {}, 'stopped')];
  const { copy } = table;
  return [name(table), copy && [
    bar(copy.percent, `Snapshot of ${table.name}`),
    h('span.note', {}, copy.sweeping ? 'sweeping' : copy.percent === undefined ? brief(copy.copied) : `${copy.percent}%`),
  ]];
}
