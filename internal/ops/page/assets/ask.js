// Fetches the status, and tells a daemon that refuses the page from one that does not answer.

// fetch refuses an address with a password in it, which the page's own may have.
const get = (path, timeout, credentials = "same-origin") =>
  fetch(new URL(path, location.origin + location.pathname), { credentials, signal: AbortSignal.timeout(timeout) });

// ask returns either a status or a failure. A failure has a message, and an HTTP code if there was one.
export async function ask(path) {
  try {
    const response = await get(path, 5000);
    if (response.ok) return { status: await response.json() };
    return { failure: { code: response.status, message: `${response.status} ${(await response.text()).trim().slice(0, 200)}` } };
  } catch (error) {
    if (error.name === "TimeoutError" && (await waitsForSignIn())) {
      return { failure: { code: 401, message: "The daemon is running, but the token was withdrawn or changed." } };
    }
    return { failure: { message: error.message } };
  }
}

// waitsForSignIn reports whether the browser is holding back a 401 while it asks for a password,
// which a script sees only as a timeout. A request without credentials is never held back, so it
// shows that the daemon answers. A static file that then times out rules out a status that is slow.
async function waitsForSignIn() {
  const probe = (credentials) => get("assets/icon.svg", 2000, credentials).then((response) => response.status, (error) => error.name);
  return (await probe("omit")) === 401 && [401, "TimeoutError"].includes(await probe("same-origin"));
}
