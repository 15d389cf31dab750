// Keeps the page up with the server. It asks only while it can be seen, and the server works only when it is asked.
import { $, h, keepingFocus, render } from './dom.js';
import { drawLists } from './lists.js';
import { teamLook } from './looks.js';
import { drawMap } from './map.js';
import { drawNode } from './node.js';
import { drawSummary } from './summary.js';
import { drawTimeline } from './timeline.js';
import { amend, changes, choose, finder, readAddress, view } from './view.js';
import { moment } from './words.js';

const period = 1000;
const patience = 20000;

let state, version, node;
let paused = false;
// heard is when the page was last known to be true.
let heard;

const ask = (path, headers) => fetch(path, { headers, cache: 'no-store', signal: AbortSignal.timeout(patience) });

async function refresh() {
  const response = await ask('state', version && { 'If-None-Match': version });
  if (response.status === 304) return false;
  if (!response.ok) throw new Error(await response.text());
  state = { levels: [], nodes: [], queues: [], bookings: [], maintenance: [], waiting: [], evictions: [], gaps: [], unwatched: [], ...await response.json() };
  version = response.headers.get('ETag');
  return true;
}

async function refreshNode() {
  const name = view.node;
  if (!name || !state || state.loading) return;
  const response = await ask(`node?${new URLSearchParams({ name })}`);
  const details = await response.json();
  if (name !== view.node) return;
  node = details;
  keepingFocus(() => drawNode(node, state.levels));
}

function draw(whole) {
  if (!state) return;
  document.title = `Muster · ${state.cluster}`;
  render($('#cluster'), state.cluster);
  if (state.loading) return;
  const began = performance.now();
  // The first colours go to the teams in their own order, and not in that of the nodes.
  state.queues.filter((queue, i) => state.queues[i + 1]?.parent !== queue.name).forEach(queue => teamLook(queue.name));
  const found = finder(state.queues);
  keepingFocus(() => {
    drawLists(state, found);
    drawTimeline(state, found);
    if (!whole) return;
    drawSummary(state);
    drawMap(state, found);
  });
  return performance.now() - began;
}

function report(pulse, alarm) {
  render($('#pulse'), pulse);
  $('#pulse').className = pulse.toLowerCase();
  document.body.classList.toggle('stale', Boolean(alarm));
  render($('#alarm'), alarm && h('p', {}, alarm, heard && ` This is the cluster as of ${moment(heard)}.`));
}

async function follow() {
  let cost = 0;
  // A page that opens in the background is still drawn once.
  if (!paused && (!document.hidden || !state)) {
    const changed = await refresh().catch(() => null);
    if (changed === null) {
      report('Disconnected', 'Lost the dashboard’s server. Is muster dashboard still running?');
    } else if (!paused) {
      cost = draw(changed) ?? 0;
      if (!state.loading) heard = state.asOf ?? new Date();
      if (state.lost) report('Stale', `Lost the API server: ${state.lost}.`);
      else report(state.loading ? 'Loading' : 'Live');
      await refreshNode().catch(() => {}); // The next round reports a server that has gone.
    } else {
      version = undefined;
    }
  }
  // However large the cluster or slow the machine, drawing takes a small part of the time.
  setTimeout(follow, Math.max(period, 5 * cost));
}

let opened = '';
let sought;

function show() {
  if ($('#search').value !== view.find) $('#search').value = view.find;
  // In a small window an open node lies over the page, and would cover what a new search finds.
  if (view.find && view.find !== sought && opened && view.node === opened && getComputedStyle($('#node')).position === 'fixed') amend({ node: '' });
  sought = view.find;
  draw(true);
  if (view.node === opened) return;
  opened = view.node;
  drawNode(node = undefined);
  if (opened || document.activeElement !== $('#search')) $(opened ? '#node' : '#map').focus({ preventScroll: true });
  refreshNode().catch(() => {});
}

changes.addEventListener('change', show);

let typing;
$('#search').addEventListener('input', event => {
  view.find = event.target.value;
  clearTimeout(typing);
  typing = setTimeout(() => choose({}), 120);
});
$('#by').addEventListener('change', event => choose({ by: event.target.value, only: '' }));
$('#size').addEventListener('change', event => choose({ size: event.target.value }));
$('#close').addEventListener('click', () => choose({ node: '' }));
$('#pause').addEventListener('click', event => {
  paused = !paused;
  event.target.textContent = paused ? 'Resume' : 'Pause';
  report(paused ? 'Paused' : 'Connecting');
});

addEventListener('keydown', event => {
  if (event.key === '/' && event.target !== $('#search') && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    $('#search').select();
    $('#search').focus();
  } else if (event.key === 'Escape') {
    choose(view.node && event.target !== $('#search') ? { node: '' } : { find: '', only: '' });
  }
});

addEventListener('hashchange', () => {
  readAddress();
  show();
});

readAddress();
show();
follow();
