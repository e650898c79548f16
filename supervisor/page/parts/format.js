// Numbers, times and names as people read them.

const relative = new Intl.RelativeTimeFormat('en', { numeric: 'auto', style: 'short' });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
  ['second', 1000],
];

/** Such as "5 min. ago". @param {number} ms */
export function fromNow(ms) {
  const ahead = ms - Date.now();
  const [unit, size] = UNITS.find(([, size]) => Math.abs(ahead) >= size) ?? ['second', Infinity];
  return relative.format(Math.round(ahead / size), unit);
}

/** @param {number} ms */
export function dateAndTime(ms) {
  return new Date(ms).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
}

/** In the largest unit that divides it. @param {number} ms */
export function interval(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms % size === 0) ?? ['second', 1000];
  return ms === size ? unit : `${ms / size} ${unit}s`;
}

/** @param {number} number */
export function count(number) {
  return compact.format(number);
}

/** @param {number} amount */
export function dollars(amount) {
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
}

/** @param {number} bytes */
export function memory(bytes) {
  return bytes < 2 ** 30
    ? `${(bytes / 2 ** 20).toFixed(bytes < 2 ** 23 ? 1 : 0)} MiB`
    : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

/** @param {{ key: string, label?: string | null }} session */
export function sessionName({ key, label }) {
  const [, agent, ...rest] = key.split(':');
  const name = rest.map((part) => part.replace(/^([0-9a-f]{8})-[0-9a-f-]{27}$/, '$1')).join(' ');
  return label ?? (name === 'main' ? agent : `${agent} · ${name}`);
}

/** @param {Blob} blob @returns {Promise<string>} */
export function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(';base64,')[1] ?? '');
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
