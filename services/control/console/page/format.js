// Words and numbers as the page shows them. The API sends 64-bit integers as strings.

const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

export const count = n => whole.format(Number(n));
export const brief = n => (n < 10000 ? count(Math.round(n)) : compact.format(n));
export const rate = n => (n > 0 && n < 9.95 ? Math.max(n, 0.1).toFixed(1) : brief(n));
export const plural = (n, noun) => `${count(n)} ${noun}${Number(n) === 1 ? '' : 's'}`;
export const time = text => new Date(text).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
export const word = state => state.charAt(0) + state.slice(1).toLowerCase();

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, n)) / 3));
  return `${(n / 1000 ** power).toFixed(power ? 1 : 0)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

const kinds = {
  postgres: 'PostgreSQL', mssql: 'SQL Server', mysql: 'MySQL', mongo: 'MongoDB',
  kafka: 'Kafka', starrocks: 'StarRocks', file: 'Files', ksql: 'ksql view',
};

// kind says what sort of thing a node of the graph is.
export const kind = node => kinds[node.kind] ?? (node.kind || (node.role === 'view' ? 'SQL view' : 'Table'));

const tones = {
  RUNNING: 'good', STARTING: 'busy', LOADING: 'busy', SNAPSHOTTING: 'busy',
  DEGRADED: 'warn', RETRYING: 'warn', STALLED: 'bad', FAILED: 'bad', BROKEN: 'bad',
};

// tone picks a state's colour and the shape of its mark.
export const tone = state => tones[state] ?? 'idle';
export const troubled = state => ['warn', 'bad'].includes(tone(state));

// link is the address of a pipeline, or of one of its nodes.
export const link = (pipeline, node) => `#${new URLSearchParams(node ? { pipeline, node } : { pipeline })}`;

// tracesLink is Jaeger's search for a service's spans of a pipeline, or of one of its tables or views.
export function tracesLink(base, pipeline, { service, role, name, topic }) {
  const tags = { 'braid.pipeline': pipeline };
  if (role === 'table') tags['braid.topic'] = topic;
  if (role === 'view') tags['braid.view'] = name;
  const url = new URL(base);
  url.pathname = url.pathname.replace(/\/*$/, '/search');
  url.search = new URLSearchParams({ service, tags: JSON.stringify(tags), lookback: '1h' });
  return url.href;
}
