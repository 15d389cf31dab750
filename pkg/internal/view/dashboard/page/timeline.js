// Bookings and maintenance windows, on one axis of time.
import { $, h } from './dom.js';
import { drawList, tag, teamLink } from './lists.js';
import { teamLook } from './looks.js';
import { brief, count, some } from './words.js';

const minute = 60e3;
const day = 24 * 60 * minute;
const mostTicks = 6;

const timeOf = (time, otherwise) => time ? new Date(time).getTime() : otherwise;

export function drawTimeline(state, found) {
  const entries = [...state.bookings.map(ofBooking), ...state.maintenance.map(ofWindow)].sort((a, b) => a.start - b.start || 0);
  $('#bookings').hidden = !entries.length;
  drawList('bookings', entries, entry => found(entry.names), '', shown => {
    const axis = axisOf(shown, Date.now());
    return [ruler(axis), h('ul', {}, shown.map(entry => row(entry, axis)))];
  });
}

function ofBooking({ name, queue, phase, reason, message, start, end, gpus }) {
  const stands = phase === 'Accepted' || phase === 'Active';
  return {
    key: `booking ${name}`, start: timeOf(start), end: timeOf(end), stands,
    names: { team: [queue], other: [name, phase, reason] },
    style: stands ? `own ${teamLook(queue).style}` : 'refused',
    head: [h('bdi', {}, name), teamLink(queue), h('span', { class: 'quiet' }, count(gpus, 'GPU')),
      tag(phase, phase === 'Refused' ? 'bad' : ''), tag(reason, stands ? 'warn' : 'bad')],
    message: reason && message,
  };
}

const ofWindow = ({ start, end, nodes, gpus }) => ({
  key: `window ${start} ${end}`, start: timeOf(start, -Infinity), end: timeOf(end, Infinity), stands: true,
  names: { node: nodes, other: ['maintenance'] },
  style: 'maintenance',
  head: [h('span', {}, 'Maintenance'), h('bdi', {}, some(nodes, 2)), h('span', { class: 'quiet' }, count(gpus, 'GPU'))],
});

// axisOf runs from now to the last entry. A refused booking may be for any year, so it sets the scale only if nothing else does.
function axisOf(entries, now) {
  const standing = entries.filter(entry => entry.stands);
  const times = (standing.length ? standing : entries).flatMap(({ start, end }) => [start, end]).filter(Number.isFinite);
  const length = 1.05 * (Math.max(now + 10 * minute, ...times) - now);
  return { now, length, at: time => `${(100 * Math.min(1, Math.max(0, (time - now) / length))).toFixed(1)}%` };
}

// ticksOf falls on whole minutes, hours or days of the reader's own clock.
function ticksOf({ now, length }) {
  const least = length / mostTicks;
  const minutes = [5, 15, 30, 60, 180, 360, 720].find(size => size * minute >= least);
  const days = Math.ceil(least / day);
  const today = new Date(now);
  const ticks = [];
  for (let i = 1; ; i++) {
    const tick = new Date(today.getFullYear(), today.getMonth(), today.getDate() + (minutes ? 0 : i * days), 0, i * (minutes ?? 0));
    if (!(tick - now < 0.94 * length)) return ticks;
    if (tick - now > 0.1 * length) ticks.push(tick); // The word "Now" has the start.
  }
}

function labelOf(tick, { length }) {
  if (tick.getHours() || tick.getMinutes()) return tick.toLocaleTimeString(undefined, { timeStyle: 'short' });
  return tick.toLocaleDateString(undefined, length > 365 * day ? { month: 'short', year: 'numeric' } : { month: 'short', day: 'numeric' });
}

const ruler = axis => h('div', { class: 'ruler', 'aria-hidden': 'true' }, h('div', {},
  h('span', { '--at': '0%' }, 'Now'),
  ticksOf(axis).map(tick => h('span', { '--at': axis.at(tick) }, labelOf(tick, axis)))));

function period({ start, end }) {
  if (!Number.isFinite(end)) return Number.isFinite(start) ? `From ${brief(start)}, until cancelled` : 'Until cancelled';
  return Number.isFinite(start) ? `${brief(start)} to ${brief(end)}` : `Until ${brief(end)}`;
}

const row = (entry, axis) => h('li', { key: entry.key },
  h('div', { class: 'head' }, entry.head),
  h('div', { class: 'track', title: period(entry) },
    h('i', { class: entry.style, '--from': axis.at(entry.start), '--to': axis.at(entry.end) }),
    h('span', { class: 'quiet' }, period(entry))),
  entry.message && h('p', {}, h('bdi', {}, entry.message)));
