// Queues, waiting gangs and evictions.
import { $, h, render } from './dom.js';
import { swatch, teamLook } from './looks.js';
import { choose } from './view.js';
import { about, count, moment, number, series, since, until } from './words.js';

const pageLength = 50;
const lengths = { queues: pageLength, waiting: pageLength, bookings: pageLength, evictions: pageLength };

export function drawLists(state, found) {
  const unread = (resource, otherwise) => state.gaps.some(gap => gap.resource === resource) ? `This needs ${resource}, which cannot be read.` : otherwise;
  const parents = new Set(state.queues.map(queue => queue.parent));
  drawList('queues', state.queues, queue => found({ team: [queue.name] }), unread('queues', 'There are no queues.'), queues => [queueTable(queues, parents), faults(queues)]);
  drawList('waiting', state.waiting, gang => found({ team: [gang.queue], gang: [nameOf(gang.namespace, gang.name)], user: [gang.user], other: [gang.reason, gang.phase] }),
    unread('gangs', 'Nothing is waiting.'), gangs => h('ul', {}, gangs.map(waitingGang)));
  drawList('evictions', state.evictions, eviction => found(namesOfEviction(eviction)),
    unread('gangs', 'Nothing has been evicted in the last 24 hours.'), evictions => h('ul', {}, evictions.map(evictedGang)));
}

const namesOfEviction = ({ namespace, gang, claimant, queue, nodes = [], reason, message }) =>
  ({ gang: [nameOf(namespace, gang), claimant], team: [queue], node: nodes, other: [reason, message] });

export function drawList(id, all, wanted, none, draw) {
  const items = all.filter(wanted);
  const left = items.length - lengths[id];
  const more = () => {
    lengths[id] += pageLength;
    choose({});
  };
  render($(`#${id} .list`),
    items.length ? draw(items.slice(0, lengths[id])) : h('p', { class: 'empty' }, all.length ? 'Nothing here matches.' : none),
    left > 0 && h('button', { type: 'button', class: 'more', onclick: more }, `Show more (${number(left)} left)`));
}

export const nameOf = (namespace, name) => `${namespace}/${name}`;

export const link = (kind, name, ...text) => h('button', { type: 'button', class: 'link', title: `Find ${kind} ${name}`, onclick: () => choose({ find: `${kind}:${name}` }) }, text);

export const teamLink = name => link('team', name, swatch(teamLook(name)), h('bdi', {}, name));

const gangLink = (namespace, name) => link('gang', nameOf(namespace, name), h('bdi', {}, h('span', { class: 'quiet' }, `${namespace}/`), name));

export const table = (headings, rows) => h('table', {}, h('thead', {}, h('tr', {}, headings.map(text => h('th', { scope: 'col' }, text)))), h('tbody', {}, rows));

const ineligibleHeading = h('span', { title: 'GPUs that pods ask for and cannot get however much room there is, as in a gang that is incomplete, held or too large' }, 'Ineligible');

function queueTable(queues, parents) {
  const scale = Math.max(1, ...queues.map(queue => Math.max(queue.usage.allocated + queue.waiting, queue.entitlement)));
  const share = gpus => `${100 * gpus / scale}%`;
  return table(['Queue', h('span', { class: 'unseen' }, 'Standing'), 'Holds', 'Entitled', 'Quota', 'Waits', ineligibleHeading], queues.map(queue => {
    const { name, usage: { allocated }, borrowed, waiting, entitlement } = queue;
    const parent = parents.has(name);
    return [h('tr', { key: name },
      h('th', { scope: 'row', '--depth': Math.min(queue.depth, 4) },
        parent ? link('team', name, h('bdi', {}, name)) : teamLink(name),
        faulty(queue) && h('b', { class: 'flag', role: 'img', title: queue.state }, '!')),
      h('td', {}, h('div', { class: `standing ${parent ? 'vague' : teamLook(name).style}`, role: 'img', 'aria-label': `Borrows ${count(borrowed, 'GPU')}` },
        h('i', { class: 'own', '--width': share(Math.max(0, allocated - borrowed)) }),
        borrowed > 0 && h('i', { class: 'borrowed', '--width': share(borrowed) }),
        waiting > 0 && h('i', { class: 'wanted', '--width': share(waiting) }),
        entitlement > 0 && h('i', { class: 'mark', '--at': share(entitlement) }))),
      [allocated, entitlement, queue.quota, waiting, queue.ineligible].map(gpus => h('td', { class: gpus ? '' : 'quiet' }, number(gpus)))),
    rulesRow(queue)];
  }));
}

// rulesRow goes below a queue that is on hold, or has a budget or a limit for each user.
function rulesRow({ name, depth, heldBy, budget, perUserLimit }) {
  const limits = Object.entries(perUserLimit ?? {}).map(([resource, amount]) => `${amount} ${resource === 'gpu' ? 'GPUs' : resource}`);
  const parts = [
    heldBy && tag(heldBy === name ? 'Held' : `Held by ${heldBy}`, 'warn'),
    budget?.spent && tag('Budget spent', 'bad'),
    budget?.low && tag('Budget low', 'warn'),
    budget && h('span', { title: budget.renewal && `Renewed ${moment(budget.renewal)}` }, spending(budget)),
    limits.length > 0 && h('span', {}, `At most ${series(limits)} for each user`),
  ].filter(Boolean);
  return parts.length > 0 && h('tr', { key: `rules of ${name}`, class: 'rules' }, h('td', { colspan: 7, '--depth': Math.min(depth, 4) }, h('div', {}, parts)));
}

function spending({ gpuHours, period, spentGPUHours }) {
  if (spentGPUHours === null) return `${count(gpuHours, 'GPU-hour')} a ${period.toLowerCase()}, with no count yet`;
  // Rounded down, it says 80% and 100% no sooner than the scheduler does.
  return `Spent ${number(spentGPUHours)} of the ${period.toLowerCase()}’s ${count(gpuHours, 'GPU-hour')} (${Math.floor(100 * spentGPUHours / gpuHours)}%)`;
}

const faulty = queue => !['Valid', 'Implicit', 'Unknown'].includes(queue.state);

// faults are folded, since one failed GPU can scale down every quota.
const faults = queues => [...Map.groupBy(queues.filter(faulty), queue => queue.state)].map(([state, queues]) => h('details', { key: state },
  h('summary', {}, `${state}: ${count(queues.length, 'queue')}`),
  queues.map(({ name, message = 'the scheduler has not written its status' }) => h('p', {}, h('bdi', {}, name), ': ', h('bdi', { class: 'quiet' }, message)))));

const item = (key, head, time, when, message, outlook) => h('li', { key },
  h('div', { class: 'head' }, head),
  h('time', { datetime: time, title: moment(time) }, when),
  h('p', {}, h('bdi', {}, message)),
  outlook);

export const tag = (text, style = '') => text && h('span', { class: `tag ${style}` }, text);

const waitingGang = gang => item(JSON.stringify([gang.namespace, gang.object]), [
  gangLink(gang.namespace, gang.name),
  gang.queue && teamLink(gang.queue),
  gang.user && link('user', gang.user, h('bdi', { class: 'user' }, gang.user)),
  h('span', { class: 'quiet' }, gang.waiting ? count(gang.waiting, 'GPU') : count(gang.unplaced, 'pod')),
  gang.lone && gang.unplaced > 1 && gang.waiting > 0 && h('span', { class: 'quiet' }, `in ${count(gang.unplaced, 'pod')}`),
  gang.held && tag('Held', 'warn'),
  !(gang.held && gang.reason === 'Held') && tag(gang.reason),
  !gang.held && gang.reason !== 'Held' && gang.ineligible > 0 && tag(gang.ineligible < gang.waiting ? `${count(gang.ineligible, 'GPU')} ineligible` : 'Ineligible', 'warn'),
  gang.placed > 0 && tag(`${gang.state}, ${count(gang.placed, 'pod')} placed`),
], gang.waitingSince, since(gang.waitingSince), gang.message ?? 'The scheduler has given no reason yet.', outlookOf(gang));

// An estimate that has just passed still means "about now".
const overdueAfter = 60e3;

function estimate(time) {
  if (!time) return 'unknown';
  const late = Date.now() - new Date(time);
  if (late < 0) return h('span', { title: moment(time) }, `in ${about(time)}`);
  return late > overdueAfter ? 'overdue' : 'now';
}

function outlookOf({ held, namespace, object, expectedStart }) {
  if (held) return h('p', { class: 'outlook' }, 'To let it start: ', h('code', {}, `muster resume gang/${object} -n ${namespace}`));
  return h('p', { class: 'outlook' }, 'Expected start: ',
    expectedStart ? ['median ', estimate(expectedStart.median), '; 90th percentile ', estimate(expectedStart.p90)] : 'unknown');
}

const evictedGang = eviction => item(JSON.stringify([eviction.namespace, eviction.gang, eviction.reason, eviction.time]), [
  gangLink(eviction.namespace, eviction.gang),
  eviction.queue && teamLink(eviction.queue),
  h('span', { class: 'quiet' }, count(eviction.count, 'pod')),
  tag(eviction.reason, eviction.reason === 'GPUFailed' ? 'bad' : ''),
  eviction.deadline && tag('Under notice', 'warn'),
], eviction.time, eviction.deadline ? `within ${until(eviction.deadline)}` : `${since(eviction.time)} ago`, eviction.message);
