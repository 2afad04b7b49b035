// Requests to the server. A failure is an Error whose message can be shown as it is.

const NO_ANSWER = "birdid review does not answer. Start it again, and open the address that it prints.";

/** A query string without the empty values. A list repeats its name. */
export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: NO_ANSWER }));
  throw new Error(answer.error);
}

export const get = async (path, values = {}) => (await request(path + query(values))).json();

export async function post(path, body = {}) {
  const options = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  return (await request(path, options)).json();
}

/** The slice has no type, so the server never takes it for JSON. */
export async function upload(path, file) {
  return (await request(path + query({ name: file.name }), { method: "POST", body: file.slice() })).json();
}

/**
 * A function that fetches bytes and keeps the latest few, so that a clip can be loaded before it is shown.
 * Failures are not kept: the audio may come back.
 */
export function cachedBytes(path, kept) {
  const cache = new Map();
  return (values) => {
    const address = path + query(values);
    const bytes = cache.get(address) ?? request(address).then((response) => response.arrayBuffer());
    bytes.catch(() => cache.delete(address));
    cache.delete(address);
    cache.set(address, bytes);
    if (cache.size > kept) cache.delete(cache.keys().next().value);
    return bytes;
  };
}
