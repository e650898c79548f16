// This browser's Ed25519 key. It cannot be exported, so even a script on the page could only borrow it.

/** @typedef {{ id: string, publicKey: string, sign(text: string): Promise<string> }} DeviceKey */

/** @returns {Promise<DeviceKey>} */
export async function deviceKey() {
  if (!isSecureContext) throw new Error('Browsers keep a key only on HTTPS or localhost. Open this page that way.');
  const pair = await navigator.locks.request('device-key', loadOrCreate);
  const publicKey = await crypto.subtle.exportKey('raw', pair.publicKey);
  const digest = new Uint8Array(await crypto.subtle.digest('SHA-256', publicKey));
  return {
    id: Array.from(digest, (byte) => byte.toString(16).padStart(2, '0')).join(''),
    publicKey: base64url(publicKey),
    sign: async (text) =>
      base64url(await crypto.subtle.sign('Ed25519', pair.privateKey, new TextEncoder().encode(text))),
  };
}

/** @returns {Promise<CryptoKeyPair>} */
async function loadOrCreate() {
  const opening = indexedDB.open('openclaw-supervisor', 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore('keys');
  const database = await settled(opening);
  const known = await settled(database.transaction('keys').objectStore('keys').get('device'));
  if (known) return known;

  const made = await crypto.subtle.generateKey('Ed25519', false, ['sign']).catch(() => {
    throw new Error('This browser has no Ed25519. It needs Chrome 137, Safari 17, Firefox 129 or later.');
  });
  await settled(database.transaction('keys', 'readwrite').objectStore('keys').put(made, 'device'));
  return /** @type {CryptoKeyPair} */ (made);
}

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
function settled(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** @param {ArrayBuffer} bytes */
function base64url(bytes) {
  return btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll('+', '-')
    .replaceAll('/', '_')
    .replaceAll('=', '');
}

/** What the list of devices calls this browser. */
export function describeBrowser() {
  /** @param {string[]} names */
  const first = (names) => names.find((name) => navigator.userAgent.includes(name));
  const system = first(['iPhone', 'iPad', 'Android', 'Mac', 'Windows', 'Linux']) ?? 'an unknown system';
  const browser = first(['Edg', 'Firefox', 'Chrome', 'Safari']) ?? 'A browser';
  return `${browser.replace('Edg', 'Edge')} on ${system}`;
}
