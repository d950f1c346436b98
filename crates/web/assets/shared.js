// What every page needs: calls to qrspi, ages, and word of changes.

export const root = document.body.dataset.root ?? "";

/** How long a page rests between two updates, in milliseconds. */
const REST = 300;
const RETRY = 2000;

/**
 * The elements of this `type` that match `selector`.
 * @template {Element} T
 * @param {new () => T} type
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {T[]}
 */
export function all(type, selector, within = document) {
  return [...within.querySelectorAll(selector)].flatMap((it) => (it instanceof type ? [it] : []));
}

/**
 * The first of those, which the page is known to have.
 * @template {Element} T
 * @param {new () => T} type
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {T}
 */
export function one(type, selector, within = document) {
  const found = within.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${selector}`);
}

/**
 * Whether `event` is a plain key that is not being typed into a field.
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  const isTyped = event.target instanceof Element && event.target.matches("input, textarea");
  return !(isTyped || event.ctrlKey || event.metaKey || event.altKey);
}

/**
 * Asks a question of yes or no.
 * @param {string} question
 * @returns {Promise<boolean>}
 */
export function ask(question) {
  const dialog = one(HTMLDialogElement, "#confirm");
  one(HTMLElement, "#question").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/**
 * Sends what `form` stands for, and gives the reply. If that fails, it says why beside the form.
 * @param {HTMLFormElement} form
 * @param {string} path
 * @param {object} body
 * @returns {Promise<{open?: string, confirm?: string} | null>}
 */
export async function send(form, path, body) {
  if (form.ariaBusy === "true") return null;
  form.ariaBusy = "true";
  for (const old of all(HTMLElement, "[data-outcome]")) old.remove();
  let problem = { message: "qrspi did not answer", hint: "see that it is running, and try again" };
  try {
    const headers = { "content-type": "application/json" };
    const response = await fetch(root + path, { method: "POST", headers, body: JSON.stringify(body) });
    if (response.ok) return (await response.json()) ?? {};
    const isJson = response.headers.get("content-type") === "application/json";
    problem = isJson ? await response.json() : { message: await response.text(), hint: "" };
  } catch {
    // The problem is the one above.
  } finally {
    form.ariaBusy = "false";
  }
  showProblem(form, problem);
  return null;
}

/**
 * @param {HTMLFormElement} form
 * @param {{message: string, hint: string | null}} problem
 */
function showProblem(form, { message, hint }) {
  const shown = document.createElement("p");
  shown.className = "problem";
  shown.role = "alert";
  shown.dataset.outcome = "";
  const advice = Object.assign(document.createElement("span"), { className: "hint" });
  advice.textContent = hint;
  shown.append(message, advice);
  // A live part of the page may be replaced at any moment.
  (form.closest("[data-live], li") ?? form).after(shown);
  shown.scrollIntoView({ block: "center" });
}

export function showAges() {
  /** @type {[string, number][]} */
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  for (const time of all(HTMLTimeElement, "time[data-ago]")) {
    const at = Number(time.dataset.ago);
    const seconds = Math.max(0, Date.now() / 1000 - at);
    const [unit, length] = units.find(([, size]) => seconds >= size) ?? ["s", 1];
    const age = `${Math.floor(seconds / length)} ${unit}`;
    if (time.textContent !== age) time.textContent = age;
    time.title ||= new Date(at * 1000).toLocaleString();
  }
}

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Calls `update` whenever something has changed, for as long as the page is open.
 * @param {() => Promise<void>} update
 */
export async function follow(update) {
  let version = document.body.dataset.version;
  const offline = one(HTMLElement, "#offline");
  for (;;) {
    try {
      // A browser has only six connections for a site, so a hidden tab holds none.
      if (document.hidden) await sleep(RETRY);
      const after = document.hidden || !offline.hidden ? 0 : version;
      const newest = String(await (await fetch(`${root}/changes?after=${after}`)).json());
      if (newest !== version) await update();
      version = newest;
      offline.hidden = true;
      await sleep(REST);
    } catch {
      // Leaving the page ends the request too, and that is nothing to warn of.
      await sleep(RETRY);
      offline.hidden = false;
    }
  }
}

showAges();
setInterval(showAges, 1000);

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target instanceof HTMLTextAreaElement) {
    event.target.form?.requestSubmit();
  }
});
