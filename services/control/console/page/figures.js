// Works out what the page shows from successive answers of GetStatus.

const samplesKept = 60;
// A count older than this, as after the tab was hidden, says nothing of the present rate.
const staleAfter = 15000;
const bestToWorst = ['RUNNING', 'LOADING', 'STARTING', 'DEGRADED', 'RETRYING', 'BROKEN', 'STALLED', 'FAILED'];

export const sum = (list, field) => list.reduce((total, item) => total + Number(item[field]), 0);
// A unit that no replica holds has figures of zero, which mean nothing.
export const reporting = unit => unit.replicas.length > 0;
export const unitsOf = (pipeline, role) => pipeline.units.filter(u => u.unit.startsWith(`${role}.`));

// measure returns the pipelines by name, with a rate on each unit and a history of their totals.
// Counts see a single change between two polls, which a replica's own rate of the last second may miss.
export function measure(pipelines, earlier, now) {
  return new Map(pipelines.map(pipeline => {
    const before = now - earlier.get(pipeline.name)?.at < staleAfter ? earlier.get(pipeline.name) : undefined;
    for (const unit of pipeline.units) {
      const was = before?.byName.get(unit.unit);
      const comparable = was && String(was.replicas) === String(unit.replicas) && Number(unit.records) >= Number(was.records);
      unit.rate = comparable ? (1000 * (unit.records - was.records)) / Math.max(1, now - before.at) : unit.recordsPerSecond;
    }
    const totals = {
      captured: sum(unitsOf(pipeline, 'source'), 'rate'),
      written: sum(unitsOf(pipeline, 'sink'), 'rate'),
      lag: sum(pipeline.units, 'lagRecords'),
    };
    const history = [...(before?.history ?? []), totals].slice(-samplesKept);
    return [pipeline.name, { ...pipeline, at: now, history, byName: new Map(pipeline.units.map(u => [u.unit, u])) }];
  }));
}

// snapshot returns how far a table's copy is, or nothing if there is none under way.
// The number of rows is an estimate, so a copy never shows as complete, and has no share once it passes that.
export function snapshot(table) {
  const copied = Number(table?.rowsCopied), estimated = Number(table?.rowsEstimated);
  switch (table?.snapshot) {
    case 'SNAPSHOT_STATE_COPYING':
      return { copied, estimated, percent: estimated > copied ? Math.floor((100 * copied) / estimated) : undefined };
    case 'SNAPSHOT_STATE_SWEEPING':
      return { copied, estimated, sweeping: true };
    default:
      return undefined;
  }
}

// enliven returns a graph's nodes with the state and figures of their units.
export function enliven(nodes, pipeline) {
  const tables = new Map(pipeline.units.flatMap(u => u.tables.map(t => [`${u.unit}/${t.table}`, t])));
  return nodes.map(node => {
    const summaries = node.units.map(name => pipeline.byName.get(name)).filter(Boolean);
    const states = summaries.flatMap(u => (Number(u.deadLetters) ? [u.state, 'DEGRADED'] : [u.state]));
    const copy = node.role === 'table' ? snapshot(tables.get(`${node.inputs[0]}/${node.name}`)) : undefined;
    if (node.problem) states.push('BROKEN');
    if (copy) states.push('LOADING');
    // Units that are not running are not in the status.
    const resting = node.units.length ? (['PAUSED', 'DELETING'].includes(pipeline.state) ? pipeline.state : 'STARTING') : '';
    return {
      ...node, summaries, copy, measured: summaries.length > 0 && summaries.every(reporting),
      state: bestToWorst.findLast(state => states.includes(state)) ?? resting,
      rate: summaries.at(-1)?.rate ?? 0, lag: sum(summaries, 'lagRecords'), parked: sum(summaries, 'deadLetters'),
    };
  });
}

// lineage returns the ids of some nodes, of all that feeds them, and of all that they feed.
export function lineage(nodes, chosen) {
  const down = new Set(), up = new Set();
  for (const node of nodes) {
    if (chosen(node) || node.inputs.some(id => down.has(id))) down.add(node.id);
  }
  for (const node of nodes.toReversed()) {
    if (chosen(node) || up.has(node.id)) node.inputs.forEach(id => up.add(id));
  }
  return new Set([...down, ...up]);
}
