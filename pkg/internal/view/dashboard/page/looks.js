// How a GPU is drawn. Each look has a glyph, a pattern or a level as well as its colour.
import { h } from './dom.js';

const tones = 10;

let made = 0;
const look = (label, style, glyph = '') => ({ label, style, glyph, key: label, rank: made++ });

const [high, middle, low] = [look('70% and over', 'high'), look('30 to 70%', 'middle'), look('Under 30%', 'low')];
const [starved, idle, unmeasured] = [look('Starved', 'starved', 's'), look('Idle', 'idle', 'z'), look('Not measured', 'vague', '?')];
const [several, nobody] = [look('Several teams', 'vague', '+'), look('Team unknown', 'vague', '?')];
const [healthy, degraded, unknown] = [look('Healthy', 'healthy'), look('Degraded', 'degraded', '!'), look('Unknown', 'unknown', '?')];
const [free, tainted] = [look('Free', 'free'), look('Free, but tainted', 'free', 't')];
const [closed, failed] = [look('Node closed', 'closed'), look('Failed', 'failed', '×')];

// A team keeps its look for as long as the page is open, whatever queues come and go.
const teams = new Map();
const glyphs = new Set();

export function teamLook(name) {
  if (!teams.has(name)) {
    const words = name.toUpperCase().match(/[A-Z0-9]+/g) ?? [];
    const hints = [name.match(/\d{1,2}$/)?.[0], ...words.map(word => word[0]), ...words.join('')];
    const glyph = hints.find(hint => hint && !glyphs.has(hint)) ?? (360 + teams.size).toString(36);
    glyphs.add(glyph);
    teams.set(name, { label: name, style: `tone-${teams.size % tones}`, glyph, key: `team ${name}`, rank: -1 });
  }
  return teams.get(name);
}

// unallocated is the look of what no pod has on a node.
function unallocated(node) {
  if (node.closed) return closed;
  return node.taints ? tainted : free;
}

// vacant is the look of a GPU that has no pod to show, if it is one.
function vacant(run, node) {
  if (run.health === 'Failed') return failed;
  if (run.allocated === null) return unknown;
  if (run.allocated === 0) return unallocated(node);
}

function byTeam({ queues = [] }) {
  if (queues.length === 1) return teamLook(queues[0]);
  return queues.length ? several : nobody;
}

function byUse({ activity, utilization }) {
  if (activity === 'Idle') return idle;
  if (activity === 'Starved') return starved;
  if (utilization === undefined) return unmeasured;
  if (utilization < 30) return low;
  return utilization < 70 ? middle : high;
}

export const looks = {
  team: (run, node) => vacant(run, node) ?? byTeam(run),
  use: (run, node) => vacant(run, node) ?? byUse(run),
  health: ({ health }, node) => ({ Failed: failed, Degraded: degraded })[health] ?? (node.closed ? closed : health ? healthy : unknown),
};

// The slices of a whole GPU add up to a little under 1.
const rounding = 0.01;

// partsOf lists the entries of the legend that a run belongs to, each with the GPUs that it adds. A team's come from sharesOf.
export function partsOf(run, node, by) {
  const look = looks[by](run, node);
  if (by === 'health' || vacant(run, node)) return [[look, run.count]];
  const taken = by === 'use' ? [[look, run.count * run.allocated]] : [look, ...(run.queues ?? []).map(teamLook)].map(look => [look, 0]);
  return 1 - run.allocated > rounding ? [...taken, [unallocated(node), run.count * (1 - run.allocated)]] : taken;
}

// sharesOf lists what each gang holds on a node, with the look of its team.
export const sharesOf = node => (node.shares ?? []).map(share => [share.queue ? teamLook(share.queue) : nobody, share]);

// A GPU of several teams is counted under each of them, so that entry has no figure of its own.
export const counted = look => look !== several;

export const swatch = look => h('i', { class: `gpu ${look.style}`, 'aria-hidden': 'true' }, look.glyph);
