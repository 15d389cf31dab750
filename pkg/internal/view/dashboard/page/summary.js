// The figures at the top, and what stands between the page and the truth.
import { $, h, render } from './dom.js';
import { count, number, percent, series, sum } from './words.js';

const figure = (name, value, note, part, whole) => h('div', {},
  h('dt', {}, name),
  h('dd', {}, h('b', {}, value), ' ', h('span', { class: 'quiet' }, note)),
  h('dd', { class: 'meter', 'aria-hidden': 'true', '--width': `${whole ? Math.min(100, 100 * part / whole) : 0}%` }));

export function drawSummary(state) {
  const { capacity, usage, waiting } = state;
  const runs = state.nodes.flatMap(node => node.runs);
  const [healthy, degraded, failed] = ['Healthy', 'Degraded', 'Failed'].map(health => sum(runs, run => run.health === health ? run.count : 0));
  const rated = healthy + degraded + failed;
  // These are the parts that the gangs have in their queues' figures, so the sums agree with those.
  const [inLine, ineligible] = [sum(waiting, gang => gang.inLine), sum(waiting, gang => gang.ineligible)];
  const wanted = sum(waiting, gang => gang.waiting - gang.ineligible);
  const asked = `${count(wanted, 'GPU')}${ineligible ? `; ${number(ineligible)} more ineligible` : ''}`;
  const blind = state.gaps.some(gap => gap.resource === 'gangs');
  const unmeasured = usage.allocated === 0 ? 'nothing runs' : 'not measured';
  render($('#figures'),
    figure('Allocated', percent(usage.allocated, capacity), capacity === null ? 'unknown' : `${number(usage.allocated)} of ${count(capacity, 'GPU')}`, usage.allocated, capacity),
    figure('Utilisation', percent(usage.used, usage.measured), usage.measured ? `over ${count(usage.measured, 'GPU')}` : unmeasured, usage.used, usage.measured),
    figure('Idle', percent(usage.idle, usage.measured), usage.measured ? `${count(usage.idle, 'GPU')} held` : unmeasured, usage.idle, usage.measured),
    figure('Waiting', blind ? '–' : number(inLine), blind ? 'unknown' : `${inLine === 1 ? 'gang' : 'gangs'}, for ${asked}`, wanted, capacity),
    figure('Unhealthy', rated ? number(failed + degraded) : '–', rated ? `${failed + degraded === 1 ? 'GPU' : 'GPUs'}, ${number(failed)} failed` : 'not reported', failed + degraded, rated));
  render($('#notices'), notices(state).filter(Boolean).map(text => h('p', {}, text)));
}

function notices({ gaps, unwatched, namespace, leadership, evictionsPaused, unreported }) {
  const forbidden = gaps.filter(gap => gap.cause === 'forbidden').map(gap => gap.resource);
  const narrower = ['pods', 'gangs'].some(resource => forbidden.includes(resource)) && !namespace
    ? ' With --namespace, your rights in one namespace will do for pods and gangs.' : '';
  return [
    forbidden.length > 0 && `You may not list ${series(forbidden)}. What depends on them is shown as unknown.${narrower}`,
    unwatched.length > 0 && `You may not watch ${series(unwatched)}, so they can be a minute old.`,
    ...gaps.filter(gap => gap.cause !== 'forbidden').map(gap => gap.cause === 'not installed'
      ? `The cluster has no CRD ${gap.resource}.muster.dev, so waiting gangs and evictions are unknown. Install the CRDs of this release.`
      : `Could not read ${gap.resource}: ${gap.cause}`),
    unreported && `The scheduler has yet to write a Gang object for ${count(unreported, 'pod')}, which the waiting gangs leave out.`,
    namespace && `Only the pods of namespace ${namespace} are read.`,
    leadership === 'NoLeader' && 'No scheduler is leading, so nothing will start and the queues’ figures are old. Run muster doctor.',
    evictionsPaused && 'Evictions are paused.',
  ];
}
