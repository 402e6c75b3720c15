// Everything on the page but the graph.

import { h } from './dom.js';
import { reporting, snapshot, sum, unitsOf } from './figures.js';
import { brief, bytes, count, kind, link, plural, rate, time, tone, troubled, word } from './format.js';
import { advice, badge, bar, byCause, fix, mark, problems, some, table, traces } from './parts.js';

// troubleFirst keeps pipelines in the order of their names, but for those that need attention.
export const troubleFirst = pipelines => [...pipelines.values()].sort((a, b) => troubled(b.state) - troubled(a.state));

export function pipelineList(pipelines, current, search) {
  const found = troubleFirst(pipelines).filter(p => p.name.toLowerCase().includes(search.trim().toLowerCase()));
  const troubles = [...pipelines.values()].filter(p => troubled(p.state)).length;
  return pipelines.size > 0 && [
    h('h2', {}, plural(pipelines.size, 'pipeline'), troubles > 0 && ` · ${troubles} in trouble`),
    found.map(p => h('a', { href: link(p.name), title: p.name, 'data-key': p.name, 'aria-current': p.name === current && 'page' },
      mark(p.state), h('span.name', {}, p.name),
      h('span.note', {}, p.state === 'RUNNING' ? `${rate(p.history.at(-1).written || p.history.at(-1).captured)}/s` : word(p.state)))),
  ];
}

export const noPipelines = () => [
  h('h1', {}, 'No pipelines yet'),
  h('p', {}, 'Apply a pipeline file, and it appears here.'),
  h('pre', {}, 'braid check -f pipeline.yaml\nbraid apply -f pipeline.yaml'),
];

export const noSuchPipeline = name => [
  h('h1', {}, 'No such pipeline'),
  h('p', {}, 'There is none named ', h('code', {}, name), '. It may have been deleted.'),
];

export const unreachable = since => h('div.problem', { 'data-tone': 'bad' },
  h('p.what', {}, h('b', {}, 'Control is unreachable. '), since && `These figures are from ${time(since)}. `, 'Data flows on without it.'),
  fix('see that `control` is running: this page keeps trying'));

function sparkline(values) {
  if (values.length === 1) return sparkline([values[0], values[0]]);
  const most = Math.max(...values) || 1;
  const points = values.map((value, i) => `${((100 * i) / (values.length - 1)).toFixed(1)} ${(29 - (26 * value) / most).toFixed(1)}`);
  return h('svg.spark', { viewBox: '0 0 100 30', preserveAspectRatio: 'none', 'aria-hidden': true },
    h('path.area', { d: `M${points.join('L')}V30H0Z` }), h('path', { d: `M${points.join('L')}` }));
}

export function summary(pipeline, nodes, letters, tracesURL) {
  const whole = pipeline.units.length > 0 && pipeline.units.every(reporting);
  const held = (units, field) => (units.some(reporting) ? bytes(sum(units, field)) : '–');
  const roles = Map.groupBy(nodes, node => node.role);
  const tile = (key, label, unit, format) => h('div.tile.panel', { 'data-key': key },
    h('h2', {}, label), h('p', {}, h('b', {}, format(pipeline.history.at(-1)[key])), unit),
    sparkline(pipeline.history.map(totals => totals[key])));
  return [
    h('div.title', {},
      h('h1', {}, pipeline.name), badge(pipeline.state),
      h('span.note', {}, ['source', 'table', 'view', 'sink'].filter(r => roles.has(r)).map(r => plural(roles.get(r).length, r)).join(' · ')),
      traces(tracesURL, pipeline.name, { service: nodes.findLast(node => node.service)?.service })),
    h('div.tiles', {},
      tile('captured', 'Captured', ' records/s', rate), tile('written', 'Written to sinks', ' records/s', rate),
      tile('lag', 'Lag', whole ? ' offsets' : ' offsets or more', brief),
      h('div.tile.panel', { 'data-key': 'held' }, h('h2', {}, 'Held'), h('dl', {},
        term('Source log', held(unitsOf(pipeline, 'source'), 'retainedBytes')),
        term('Local state', held(pipeline.units, 'stateBytes')),
        term('Dead letters', count(letters?.total ?? pipeline.deadLetters))))),
  ];
}

const term = (label, value) => value && [h('dt', {}, label), h('dd', {}, value)];

// pipelineProblems leaves out the problems of single dead letters while those have their own panel.
export function pipelineProblems(pipeline, letters) {
  const listed = p => letters?.total > 0 && /^\S+ parked key /.test(p.what);
  return problems(pipeline.problems.filter(p => !listed(p)), tone(pipeline.state) === 'bad' ? 'bad' : 'warn');
}

export function details(pipeline, node, nodes, tracesURL) {
  const inputs = nodes.filter(other => node.inputs.includes(other.id)).map(other => other.name);
  const causes = pipeline.problems.filter(p => node.units.some(unit => p.what.startsWith(`${unit}: `)));
  return [
    h('div.heading', {}, h('h2.name', {}, node.name), h('span.note', {}, kind(node)), badge(node.state),
      h('span.actions', {}, traces(tracesURL, pipeline.name, node), h('a.button', { href: link(pipeline.name) }, 'Close'))),
    problems(node.problem ? [node.problem] : causes, tone(node.state)),
    h('dl', {}, term(node.role === 'table' ? 'Source' : 'Reads', inputs.join(', ')), term('Topic', node.topic), term('Writes', node.target),
      term('Snapshot', node.copy && progress(node.copy)), node.summaries.map(u => term('Now', u.detail))),
    node.summaries.length > 0 && table(['Unit', 'State', 'Replicas', 'Records', 'Per second', 'Lag', 'Parked', 'Local state'],
      node.summaries.map(u => h('tr', {},
        [u.unit, word(u.state), u.replicas.join(', '), count(u.records), rate(u.rate), count(u.lagRecords), count(u.deadLetters), bytes(u.stateBytes)]
          .map(text => h('td', {}, text))))),
    node.sql && h('pre', {}, node.sql.trim()),
  ];
}

function progress({ copied, estimated, percent, sweeping }) {
  if (sweeping) return `${plural(copied, 'row')} copied; removing those that have gone`;
  return percent === undefined ? plural(copied, 'row') : `${count(copied)} of about ${plural(estimated, 'row')} (${percent}%)`;
}

export function snapshots(pipeline) {
  const tables = pipeline.units.flatMap(u => u.tables.map(t => ({ name: `${u.unit.replace('source.', '')}.${t.table}`, copy: snapshot(t) })));
  const open = tables.filter(t => t.copy).sort((a, b) => (b.copy.copied > 0) - (a.copy.copied > 0));
  return open.length > 0 && [
    h('div.heading', {}, h('h2', {}, 'Snapshots'), h('span.note', {}, `${count(tables.length - open.length)} of ${plural(tables.length, 'table')} copied`)),
    some(open.map(({ name, copy }) => h('div.snapshot', { 'data-key': name },
      h('span.name', { title: name }, name), bar(copy.percent, `Snapshot of ${name}`), h('span.note', {}, progress(copy)))), 6, 'tables'),
  ];
}

export function deadLetters(pipeline, { letters, total, problems: failed }) {
  const heading = note => h('div.heading', {}, h('h2', {}, 'Dead letters'), h('span.note', {}, note));
  if (failed) return Number(pipeline.deadLetters) > 0 && [heading('They cannot be read now.'), problems(failed, 'warn')];
  return total > 0 && [
    heading([total > letters.length ? `The newest ${letters.length} of ${count(total)}. ` : `${plural(total, 'record')} parked. `,
      advice(`\`braid deadletters ${pipeline.name} ID\` shows one whole.`)]),
    byCause(letters.toReversed(), l => l.problem).map(([cause, alike]) => h('div.letters', { 'data-key': cause, 'data-tone': 'warn' },
      h('code.cause', {}, alike[0].problem.code),
      table(['Key', 'Cause', 'Unit', 'Parked', 'ID'], alike.map(l => h('tr', { 'data-key': l.id },
        h('td.text', {}, h('code', {}, l.key)), h('td.text.wide', {}, l.problem.what), h('td', {}, l.unit), h('td', {}, time(l.time)),
        h('td', {}, h('code', {}, l.id))))),
      fix(alike[0].problem.fix))),
  ];
}

export function notices(pipeline) {
  const all = pipeline.units.flatMap(u => u.notices.map(n => ({ ...n, unit: u.unit }))).sort((a, b) => new Date(b.time) - new Date(a.time));
  return all.length > 0 && [
    h('div.heading', {}, h('h2', {}, 'Recoveries'), h('span.note', {}, 'What units mended by themselves')),
    some(all.map(n => h('p.notice', {}, h('span.note', {}, `${time(n.time)} · ${n.unit}`), n.what)), 4, 'recoveries'),
  ];
}
