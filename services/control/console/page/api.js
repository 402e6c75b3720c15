// Calls control. The token is in session storage, which unlike a cookie reaches no other port of the host.

const patience = 10000;
const tokenKey = 'braid.token';

export class Unauthorized extends Error {}

// Failure is an answer from control that holds problems in place of a result.
export class Failure extends Error {
  constructor(problems) {
    super(problems[0]?.what);
    this.problems = problems;
  }
}

// A browser that blocks cookies throws at any use of storage. The token then lasts until a reload.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let token = stored(storage => storage.getItem(tokenKey)) ?? '';

export const hasToken = () => token !== '';

export function setToken(text) {
  token = text;
  stored(storage => (text ? storage.setItem(tokenKey, text) : storage.removeItem(tokenKey)));
}

// get returns a call's answer, with the length of its whole list as total if it holds only a part.
export async function get(call, name) {
  if (/[^ -~]/.test(token)) throw new Unauthorized(); // no header could carry it
  const response = await fetch(`api/${call}${name ? `?${new URLSearchParams({ name })}` : ''}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(patience),
  });
  if (response.status === 401) throw new Unauthorized();
  const answer = await response.json();
  if (!response.ok) throw answer.problems ? new Failure(answer.problems) : new Error(`HTTP ${response.status}`);
  return { ...answer, total: Number(response.headers.get('X-Total-Count')) };
}
