// Numbers and times as people read them.

const whole = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const rough = new Intl.NumberFormat('en', {maximumSignificantDigits: 3});
// Swedish writes dates as ISO 8601 does.
const clock = {hour: '2-digit', minute: '2-digit', second: '2-digit'};
const moment = new Intl.DateTimeFormat('sv', {year: 'numeric', month: '2-digit', day: '2-digit', ...clock, timeZoneName: 'short'});

export const count = (n, isEstimate) => isEstimate ? '≈ ' + rough.format(n) : whole.format(n);

export const several = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const rate = perSecond => (perSecond < 100 ? rough : whole).format(perSecond) + '/s';

export const time = date => moment.format(date);

function scaled(n, units) {
  const [unit, size] = units.findLast(([, size]) => n >= size) ?? units[0];
  const value = n / size;
  return `${value < 10 && size > 1 ? value.toFixed(1) : whole.format(value)} ${unit}`;
}

export const bytes = n => scaled(n, ['B', 'KiB', 'MiB', 'GiB', 'TiB'].map((unit, i) => [unit, 1024 ** i]));

export const duration = seconds => scaled(seconds, [['s', 1], ['min', 60], ['h', 3600], ['d', 86400]]);

export function fromNow(date) {
  const seconds = (date - Date.now()) / 1000;
  if (Math.abs(seconds) < 1) return 'now';
  return seconds > 0 ? 'in ' + duration(seconds) : duration(-seconds) + ' ago';
}

/** Shortens one such as 72h0m0s to 3d. */
export function goDuration(text) {
  const short = text.replace(/(?<=[hm])(0m)?0s$/, '');
  const hours = Number(short.match(/^(\d+)h$/)?.[1]);
  return hours % 24 === 0 ? hours / 24 + 'd' : short;
}
