// Polls control, and shows the pipeline that the address names.

import { Failure, Unauthorized, get, hasToken, setToken } from './api.js';
import { fill } from './dom.js';
import { enliven, measure } from './figures.js';
import { link, troubled, word } from './format.js';
import { graph } from './graph.js';
import * as panels from './panels.js';
import { problems } from './parts.js';

const pollEvery = 2000;
// Shorter lists than this need no search box.
const searchFrom = 12;
// A graph with more nodes than this scrolls by itself, so that what is under it stays in reach.
const scrollFrom = 24;

const $ = id => document.getElementById(id);
const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// known is all that control has said. heard is when it last gave its status.
const nothing = () => ({ pipelines: new Map(), problems: [], graph: undefined, letters: undefined, settings: undefined, heard: 0 });
let known = nothing();
// connection is one of connecting, live, unreachable and locked.
let connection = 'connecting';

function render() {
  const { pipeline: name, node: selected } = route();
  const pipeline = known.pipelines.get(name);
  document.body.dataset.connection = connection;
  document.title = pipeline ? `${name}${troubled(pipeline.state) ? ` (${word(pipeline.state)})` : ''} · Braid` : 'Braid';
  fill($('connection'), { live: 'Live', unreachable: 'Offline' }[connection]);
  fill($('alerts'), connection === 'unreachable' ? panels.unreachable(known.heard) : problems(known.problems, 'bad'));
  fill($('pipelines'), panels.pipelineList(known.pipelines, name, $('find-pipeline').value));
  $('find-pipeline').hidden = known.pipelines.size < searchFrom && !$('find-pipeline').value;
  $('sign-in').hidden = connection !== 'locked';
  $('sign-out').hidden = !hasToken() || !known.heard;
  $('blank').hidden = !known.heard || !!pipeline;
  fill($('blank'), known.pipelines.size ? panels.noSuchPipeline(name) : panels.noPipelines());
  $('pipeline').hidden = !pipeline;
  if (pipeline) renderPipeline(pipeline, selected);
}

function renderPipeline(pipeline, selected) {
  const [drawn, letters] = [known.graph, known.letters].map(answer => (answer?.name === pipeline.name ? answer : undefined));
  const nodes = enliven(drawn?.nodes ?? [], pipeline), node = nodes.find(n => n.id === selected);
  const tracesUrl = known.settings?.tracesUrl, search = $('find-node').value;
  $('find-node').hidden = nodes.length < searchFrom && !search;
  fill($('summary'), panels.summary(pipeline, nodes, letters, tracesUrl));
  fill($('problems'), panels.pipelineProblems(pipeline, letters));
  $('graph').classList.toggle('long', nodes.length > scrollFrom);
  const width = $('graph').clientWidth - 2 * parseFloat(getComputedStyle($('graph')).paddingLeft);
  fill($('graph'), drawn && (drawn.problems ? problems(drawn.problems, 'bad') : graph({ pipeline: pipeline.name, nodes, selected, search, width })));
  fill($('details'), node && panels.details(pipeline, node, nodes, tracesUrl));
  fill($('snapshots'), panels.snapshots(pipeline));
  fill($('letters'), letters && panels.deadLetters(pipeline, letters));
  fill($('notices'), panels.notices(pipeline));
}

// asking has the calls under way for a pipeline. A slow one is not made twice, and holds up no other.
const asking = new Set();

async function ask(field, call, name) {
  const key = `${call} ${name}`;
  if (asking.has(key)) return;
  asking.add(key);
  // The poll of the status reports any other error.
  const answer = await get(call, name).catch(error => error instanceof Failure && { problems: error.problems });
  asking.delete(key);
  if (answer && route().pipeline === name && known.heard) {
    known[field] = { ...answer, name };
    render();
  }
}

function askAboutPipeline() {
  const pipeline = known.pipelines.get(route().pipeline);
  if (!pipeline || connection !== 'live') return;
  ask('graph', 'graph', pipeline.name);
  // A unit that is not running does not count its letters.
  if (['RUNNING', 'SNAPSHOTTING', 'STARTING'].includes(pipeline.state)) known.letters = undefined;
  else ask('letters', 'deadletters', pipeline.name);
}

let timer, polling = false;

async function poll() {
  clearTimeout(timer);
  if (polling || document.hidden || connection === 'locked') return;
  polling = true;
  try {
    // Control may have come back with other settings.
    if (connection !== 'live' || !known.settings) known.settings = await get('settings');
    const status = await get('status');
    if (connection === 'locked') return;
    Object.assign(known, { pipelines: measure(status.pipelines, known.pipelines, performance.now()), problems: status.problems, heard: Date.now() });
    connection = 'live';
  } catch (error) {
    if (error instanceof Unauthorized) lock(hasToken() ? 'Control refused that token.' : '');
    else if (connection === 'locked') return;
    else if (error instanceof Failure) [connection, known.problems] = ['connecting', error.problems];
    else connection = 'unreachable';
  } finally {
    polling = false;
    timer = setTimeout(poll, pollEvery);
  }
  follow();
}

// follow shows what the address names, which at first is the pipeline that most needs attention.
function follow() {
  if (!route().pipeline && known.pipelines.size) history.replaceState(null, '', link(panels.troubleFirst(known.pipelines)[0].name));
  askAboutPipeline();
  render();
}

function lock(reason) {
  setToken('');
  [known, connection] = [nothing(), 'locked'];
  fill($('refused'), reason);
  render();
  $('token').focus();
}

$('sign-in').addEventListener('submit', event => {
  event.preventDefault();
  setToken($('token').value.trim());
  $('token').value = '';
  connection = 'connecting';
  poll();
});
$('sign-out').addEventListener('click', () => lock(''));
$('skip').addEventListener('click', () => document.querySelector('main').focus());
addEventListener('input', render);
addEventListener('resize', render);
document.addEventListener('visibilitychange', poll);

addEventListener('hashchange', ({ oldURL }) => {
  const was = new URLSearchParams(new URL(oldURL).hash.slice(1)), { pipeline, node } = route();
  if (was.get('pipeline') !== pipeline) {
    $('find-node').value = '';
    scrollTo(0, 0);
  }
  follow();
  // The keyboard goes into the details, and comes back to the node that they were of.
  if (node) $('details').focus({ preventScroll: true });
  else if (was.get('pipeline') === pipeline) [...document.querySelectorAll('.node')].find(a => a.dataset.key === was.get('node'))?.focus();
});

addEventListener('keydown', ({ key, target }) => {
  if (key === 'Escape' && route().node && target.type !== 'search') location.hash = link(route().pipeline);
});

poll();
