// The details of one node.
import { $, h, render } from './dom.js';
import { link, nameOf, table, teamLink } from './lists.js';
import { view } from './view.js';
import { count, moment, number, percent, since } from './words.js';

const agents = { Reporting: 'Reporting', Silent: 'Silent, so use is unknown', None: 'None, so use and health are unknown', Unknown: 'Unknown' };

// drawNode takes undefined while the node is being fetched, and null if there is no such node.
export function drawNode(node, levels) {
  $('#node').hidden = !view.node;
  render($('#node-title'), view.node);
  render($('#node-facts'), node ? facts(node, levels) : h('p', { class: 'empty' }, node === null ? 'The cluster has no such node now.' : 'Waiting for the server…'));
}

function readiness({ ready, closed }) {
  if (!ready) return 'Not ready';
  return closed ? 'Closed for a failed GPU' : 'Ready';
}

function facts(node, levels) {
  const { usage, holders: pods = [], gpus = [] } = node;
  const pairs = [
    ['State', [readiness(node), node.cordoned && 'cordoned', node.draining && 'draining'].filter(Boolean).join(', ')],
    ['Taints', node.taints?.join(', ')],
    ['Maintenance', node.drainAt && `From ${node.draining ? 'now' : moment(node.drainAt)}${node.drainUntil ? ` to ${moment(node.drainUntil)}` : ''}`],
    ['Product', node.product],
    ...levels.map((level, i) => [level.split('/').at(-1), node.path[i]]),
    ['Allocated', `${number(usage.allocated)} of ${count(node.capacity, 'GPU')}`],
    ['Free', count(node.free, 'GPU')],
    ['Utilisation', usage.measured > 0 && percent(usage.used, usage.measured)],
    ['Agent', agents[node.agent]],
  ];
  return [
    h('dl', {}, pairs.filter(([, value]) => value).map(([name, value]) => [h('dt', {}, name), h('dd', {}, h('bdi', {}, value))])),
    gpus.length > 0 && table(['GPU', 'Pod', 'Use', 'Health'], gpus.map(gpu => gpuRow(gpu, pods))),
    pods.length > 0 && table(['Pod', 'Team', 'Gang', 'GPUs'], pods.map(podRow)),
  ];
}

function gpuRow({ index, allocated, utilization, holders: indexes = [], health = {}, quarantined }, all) {
  const pods = indexes.map(i => all[i]);
  const activities = new Set(pods.map(pod => pod.activity).filter(activity => activity && activity !== 'Busy'));
  return h('tr', {},
    h('th', { scope: 'row' }, String(index)),
    h('td', {}, pods.map(({ pod }) => h('div', {}, pod)), !pods.length && h('span', { class: 'quiet' }, allocated === 0 ? 'None' : 'Unknown')),
    h('td', {}, [percent(utilization, 100), ...activities].join(' ')),
    h('td', {}, ['Degraded', 'Failed'].includes(health.state)
      ? h('p', { class: 'fault' }, h('b', {}, health.state), health.since && ` for ${since(health.since)}`, quarantined && ', in quarantine',
        health.reason && [': ', h('bdi', {}, health.reason)])
      : health.state ?? 'Unknown'));
}

const podRow = ({ namespace, pod, queue, gang, usage }) => h('tr', { key: nameOf(namespace, pod) },
  h('th', { scope: 'row' }, nameOf(namespace, pod)),
  h('td', {}, queue ? teamLink(queue) : 'Unknown'),
  h('td', {}, gang ? link('gang', nameOf(namespace, gang), h('bdi', {}, gang)) : 'Another scheduler’s'),
  h('td', {}, number(usage.allocated)));
