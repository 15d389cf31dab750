// What the reader has chosen. It is kept in the address, so a reload or a bookmark shows the same.

const choices = { by: ['team', 'use', 'health'], size: ['', 'small', 'medium', 'large'] };

// `only` is an entry of the legend, and an empty `size` follows the number of nodes.
export const view = { by: '', size: '', find: '', only: '', node: '' };

export const changes = new EventTarget();

export function choose(choice) {
  amend(choice);
  changes.dispatchEvent(new Event('change'));
}

// amend is choose for a caller that is drawing the page already.
export function amend(choice) {
  Object.assign(view, choice);
  const chosen = Object.entries(view).filter(([name, value]) => value !== (choices[name]?.[0] ?? ''));
  history.replaceState(null, '', chosen.length ? `#${new URLSearchParams(chosen)}` : location.pathname);
}

export function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name in view) {
    const value = given.get(name) ?? '';
    view[name] = choices[name]?.includes(value) === false ? choices[name][0] : value;
  }
}

// finder returns a test of a thing's names, which are listed by kind. Plain text may be part of any of them. `node:`, `team:`,
// `user:` or `gang:` asks for a whole name of that kind, and passes the things that have no such kind. A gang's namespace may be left out.
export function finder(queues) {
  const [, kind, text] = view.find.trim().toLowerCase().match(/^(?:(node|team|user|gang):\s*)?(.*)$/s);
  if (!text) return () => true;
  const parents = new Map(queues.map(queue => [queue.name, queue.parent]));
  const lineage = name => name ? [name, ...lineage(parents.get(name))] : [];
  const fits = kind ? name => name === text || kind !== 'user' && name.endsWith(`/${text}`) : name => name.includes(text);
  return names => {
    const all = { ...names, team: names.team?.flatMap(lineage) };
    return (kind ? all[kind] : Object.values(all).flat())?.some(name => name && fits(name.toLowerCase())) ?? true;
  };
}
