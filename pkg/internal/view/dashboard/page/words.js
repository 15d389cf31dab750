// Figures and times as they are read. The server sends null for an amount that it could not learn.

const digits = new Intl.NumberFormat('en', { maximumFractionDigits: 1, maximumSignificantDigits: 2, roundingPriority: 'morePrecision' });

export const number = amount => amount == null ? '–' : digits.format(amount);

export const count = (amount, noun) => amount == null ? `an unknown number of ${noun}s` : `${number(amount)} ${noun}${amount === 1 ? '' : 's'}`;

// percent rounds nothing to all or to none.
export function percent(part, whole) {
  if (part == null || !whole) return '–';
  const rounded = Math.round(100 * part / whole);
  return part > 0 && !rounded ? '<1%' : `${part < whole ? Math.min(rounded, 99) : rounded}%`;
}

export const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

export const series = words => new Intl.ListFormat('en-GB').format(words);

function span(milliseconds, round = Math.floor) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [unit, size] = [['d', 86400], ['h', 3600], ['min', 60]].find(([, size]) => seconds >= 2 * size) ?? ['s', 1];
  return `${round(seconds / size)} ${unit}`;
}

export const since = time => span(Date.now() - new Date(time));

export const until = time => span(new Date(time) - Date.now());

// about is for an estimate, which rounding down would make too hopeful.
export const about = time => span(new Date(time) - Date.now(), Math.round);

export const moment = time => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long' });

export const brief = time => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });

export const some = (names, most) => names.slice(0, most).join(', ') + (names.length > most ? ` and ${number(names.length - most)} more` : '');
