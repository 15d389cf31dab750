// The fabric: wider levels hold leaves, a leaf holds columns of nodes, and a node is a row of GPUs.
// It is one stop for the Tab key, with a cursor that the arrow keys move.
import { $, h, render } from './dom.js';
import { counted, looks, partsOf, sharesOf, swatch } from './looks.js';
import { amend, choose, view } from './view.js';
import { count, number, sum } from './words.js';

const columnHeight = 8;
const rowLength = 16;
const map = $('#map');

// columns has the nodes as they are drawn, and cursor is the name of one.
let columns = [];
let cursor = '';

// countGPUs gives each run its look, and adds up the legend: the GPUs that the search finds, by look.
function countGPUs(nodes, found) {
  const tally = new Map();
  const add = (look, gpus) => tally.set(look, (tally.get(look) ?? 0) + gpus);
  const rows = nodes.map(node => {
    const other = [node.product, ...node.path, node.closed, ...node.taints ?? []];
    const finds = (team, gang) => found({ node: [node.name], team, gang, other });
    const runs = node.runs.map(run => {
      const named = finds(run.queues ?? [], run.gangs ?? []);
      const parts = partsOf(run, node, view.by);
      parts.forEach(([look, gpus]) => add(look, named ? gpus : 0));
      return { ...run, look: looks[view.by](run, node), named, keys: parts.map(([look]) => look.key) };
    });
    if (view.by === 'team') sharesOf(node).forEach(([look, { queue, gang, gpus }]) => add(look, finds([queue], [gang]) ? gpus : 0));
    return { ...node, path: node.path.filter(Boolean), runs, named: !runs.length && finds([], []) };
  });
  return { rows, tally };
}

export function drawMap(state, found) {
  const { rows, tally } = countGPUs(state.nodes, found);
  // An entry that has left the legend could not be unpicked, and would leave the map empty.
  if (view.only && ![...tally.keys()].some(look => look.key === view.only)) amend({ only: '' });
  for (const row of rows) {
    row.runs.forEach(run => run.lit = run.named && (!view.only || run.keys.includes(view.only)));
    row.lit = row.runs.some(run => run.lit) || row.named && !view.only;
  }
  const branches = group(rows, row => row.path.slice(0, -1).join(' › '))
    .map(([name, rows]) => [name, group(rows, row => row.path.at(-1) ?? 'No fabric labels').map(([name, rows]) => [name, columnsOf(rows)]).filter(hasAny)])
    .filter(hasAny);
  columns = branches.flatMap(([, leaves]) => leaves.flatMap(([, columns]) => columns));

  const size = view.size || sizeFor(sum(columns, column => column.length));
  const lit = sum(rows, row => row.lit);
  $(`#size [value=${size}]`).checked = $(`#by [value=${view.by}]`).checked = true;
  map.className = size;
  map.style.setProperty('--letters', columns.flat().reduce((most, row) => Math.max(most, row.name.length), 0));
  render($('#extent'), lit === rows.length ? count(lit, 'node') : `${number(lit)} of ${count(rows.length, 'node')}`);
  render($('#legend'), [...tally].sort(([a], [b]) => a.rank - b.rank || a.label.localeCompare(b.label, 'en', { numeric: true })).map(entry));
  render(map, branches.map(([name, leaves]) => h('div', { key: name, class: 'branch', role: 'none' },
    name && h('bdi', { class: 'name', 'aria-hidden': 'true' }, name),
    leaves.map(([leaf, columns]) => h('div', { key: leaf, class: 'leaf', role: 'group', 'aria-label': [name, leaf].filter(Boolean).join(' › ') },
      h('bdi', { class: 'name', title: leaf, 'aria-hidden': 'true' }, leaf),
      columns.map(rows => drawColumn(rows, size)))))),
  !columns.length && h('p', { class: 'empty' }, emptiness(state)));
  markCursor();
}

const group = (rows, nameOf) => [...Map.groupBy(rows, nameOf)];

const hasAny = ([, parts]) => parts.length;

// The smallest GPUs have no room for a glyph, which is all that tells teams apart where the system sets the colours.
function sizeFor(nodes) {
  if (nodes <= 40) return 'large';
  return nodes <= 600 || matchMedia('(forced-colors: active)').matches ? 'medium' : 'small';
}

function emptiness(state) {
  if (state.nodes.length) return 'No node matches.';
  return state.gaps.some(gap => gap.resource === 'nodes') ? 'Nodes cannot be read.' : 'No node has GPUs.';
}

// columnsOf leaves out the columns in which nothing was found, so that a few nodes among thousands come into view with their neighbours.
function columnsOf(rows) {
  const height = Math.ceil(rows.length / Math.ceil(rows.length / columnHeight));
  return [...Map.groupBy(rows, (_, i) => Math.floor(i / height)).values()].filter(rows => rows.some(row => row.lit));
}

const entry = ([look, gpus]) => h('button',
  { key: look.key, type: 'button', 'aria-pressed': view.only === look.key, onclick: () => choose({ only: view.only === look.key ? '' : look.key }) },
  swatch(look), h('bdi', {}, look.label), ' ', counted(look) && h('span', { class: 'quiet' }, number(gpus)));

const gpusOf = row => sum(row.runs, run => run.count);

function drawColumn(rows, size) {
  const across = Math.min(rowLength, Math.max(1, ...rows.map(gpusOf)));
  const down = sum(rows, row => Math.ceil(gpusOf(row) / across) || 1);
  return h('div', { class: 'column', role: 'none', '--across': across, '--down': down }, rows.map(row => {
    const label = describe(row);
    const stamp = [size, label, ...row.runs.map(run => `${run.count} ${run.look.key} ${run.lit} ${run.allocated}`)].join();
    return h('div', { key: row.name, stamp, id: `node/${row.name}`, class: `node${row.closed ? ' shut' : ''}${row.taints ? ' tainted' : ''}`, role: 'option', 'aria-label': label, 'aria-selected': row.name === view.node },
      () => [size === 'large' && h('bdi', {}, row.name), h('span', {}, row.runs.map(run => drawRun(run, size === 'small' && run.count <= across)))]);
  }));
}

// drawRun merges the smallest GPUs, which saves most of a large cluster's elements.
function drawRun({ count, look, lit, allocated }, merged) {
  const style = `gpu ${look.style}${lit ? '' : ' dim'}${allocated > 0 && allocated < 1 && view.by === 'team' ? ' part' : ''}`;
  return merged ? h('i', { class: style, '--count': count }) : Array(count).fill(h('i', { class: style }, look.glyph));
}

// describe is the text that stands for a node's picture.
function describe(row) {
  const parts = group(row.runs, run => [run.look.label, run.gangs && `(${run.gangs.join(', ')})`].filter(Boolean).join(' '))
    .map(([text, runs]) => `${sum(runs, run => run.count)} × ${text}`);
  const title = [row.name, row.closed, row.taints && `tainted ${row.taints.join(' and ')}`].filter(Boolean).join(', ');
  return `${title}: ${parts.join('; ') || 'no GPUs are known'}`;
}

const elementOf = name => document.getElementById(`node/${name}`);

function markCursor() {
  const element = elementOf(cursor);
  map.querySelector('.cursor')?.classList.remove('cursor');
  element?.classList.add('cursor');
  if (element) map.setAttribute('aria-activedescendant', element.id);
  else map.removeAttribute('aria-activedescendant');
  readOut();
}

function readOut() {
  const element = (!map.matches(':focus-visible') && map.querySelector('.node:hover')) || map.querySelector('.cursor');
  render($('#readout'), element?.ariaLabel);
}

function moveTo(row) {
  if (!row) return;
  cursor = row.name;
  markCursor();
  elementOf(cursor).scrollIntoView({ block: 'nearest' });
}

map.addEventListener('focus', () => {
  if (map.matches(':focus-visible') && !elementOf(cursor)) moveTo(columns[0]?.[0]);
});

map.addEventListener('keydown', event => {
  if (event.altKey || event.ctrlKey || event.metaKey || !columns.length) return;
  const x = Math.max(0, columns.findIndex(column => column.some(row => row.name === cursor)));
  const y = columns[x].findIndex(row => row.name === cursor);
  const beside = steps => {
    const column = columns[Math.max(0, Math.min(columns.length - 1, x + steps))];
    return column[Math.max(0, y)] ?? column.at(-1);
  };
  const open = () => y >= 0 && choose({ node: cursor });
  const act = {
    ArrowDown: () => moveTo(columns[x][y + 1] ?? columns[x + 1]?.[0]),
    ArrowUp: () => moveTo(columns[x][y - 1] ?? columns[x - 1]?.at(-1)),
    ArrowRight: () => moveTo(beside(1)),
    ArrowLeft: () => moveTo(beside(-1)),
    PageDown: () => moveTo(beside(Math.ceil(columns.length / 10))),
    PageUp: () => moveTo(beside(-Math.ceil(columns.length / 10))),
    Home: () => moveTo(columns[0][0]),
    End: () => moveTo(columns.at(-1).at(-1)),
    Enter: open,
    ' ': open,
  }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

map.addEventListener('click', event => {
  const element = event.target.closest('.node');
  if (!element) return;
  cursor = element.id.slice('node/'.length);
  choose({ node: cursor });
});

map.addEventListener('pointerover', readOut);
map.addEventListener('pointerleave', readOut);
