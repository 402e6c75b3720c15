// Small pieces that several parts of the page use.

import { h } from './dom.js';
import { tone, tracesLink, word } from './format.js';

export const mark = state => h('span.mark', { 'data-tone': tone(state), role: 'img', 'aria-label': word(state), title: word(state) });

export const badge = state => state &&
  h('span.badge', { 'data-tone': tone(state) }, h('span.mark', {}), word(state));

// bar shows a share, or only that work goes on if percent is undefined.
export const bar = (percent, label) => h('progress', { max: 100, value: percent, 'aria-label': label });

// advice shows the commands in a fix, which are between backticks, as code.
export function advice(text) {
  const pieces = text.split('`');
  return pieces.length % 2 ? pieces.map((piece, i) => (i % 2 ? h('code', {}, piece) : piece)) : text;
}

export const fix = text => text && h('p.fix', {}, h('b', {}, 'Fix'), h('span', {}, advice(text)));

// some shows the first few items, and the rest on request.
export const some = (items, few, noun) => (items.length <= few + 1 ? items : [
  items.slice(0, few),
  h('details', {}, h('summary', {}, `${items.length - few} more ${noun}`), items.slice(few)),
]);

// byCause groups things whose problems have one code and one fix.
export const byCause = (items, problemOf) => [...Map.groupBy(items, item => `${problemOf(item).code} ${problemOf(item).fix}`)];

export function problems(list, shade) {
  const place = p => (p.file ? `${[p.file, p.line, p.column].filter(Boolean).join(':')}: ` : '');
  return some(byCause(list, p => p).map(([cause, alike]) => h('div.problem', { 'data-key': cause, 'data-tone': shade },
    h('code.cause', {}, alike[0].code),
    some(alike.map(p => h('p.what', {}, place(p), p.what)), 2, 'with this cause'),
    fix(alike[0].fix))), 3, 'problems');
}

export const traces = (base, pipeline, node) => base && node?.service &&
  h('a.button.traces', { href: tracesLink(base, pipeline, node), target: '_blank', rel: 'noreferrer' }, 'Traces ↗');

export const table = (headings, rows) => h('div.scrolls', { tabindex: 0 }, h('table', {},
  h('thead', {}, h('tr', {}, headings.map(text => h('th', { scope: 'col' }, text)))),
  h('tbody', {}, rows)));
