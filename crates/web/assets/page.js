// The inbox, a ticket and the backlog: keeps them live, and sends their forms.

import { all, ask, follow, isShortcut, root, send, showAges } from "./shared.js";

const filter = all(HTMLInputElement, "#filter").at(0);

/** The HTML that each live part last had from qrspi. */
const drawn = new Map(all(HTMLElement, "[data-live]").map((part) => [part.id, ""]));

/** @param {Element} field */
const keyOf = (field) => `${location.pathname.slice(root.length)} ${field.id}`;

/** @param {ParentNode} within */
const keptFields = (within) => [
  ...all(HTMLInputElement, "[data-keep]", within),
  ...all(HTMLTextAreaElement, "[data-keep]", within),
];

function restoreFields() {
  for (const field of keptFields(document)) field.value ||= localStorage.getItem(keyOf(field)) ?? "";
}

function applyFilter() {
  if (!filter) return;
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const row of all(HTMLElement, "[data-row]")) {
    const text = row.querySelector(".what")?.textContent?.toLowerCase() ?? "";
    row.hidden = !words.every((word) => text.includes(word));
  }
  const groups = all(HTMLElement, "[data-group]");
  for (const group of groups) {
    group.hidden = words.length > 0 && !group.querySelector("[data-row]:not([hidden])");
  }
  for (const notice of all(HTMLElement, "#no-match")) {
    notice.hidden = groups.length === 0 || groups.some((group) => !group.hidden);
  }
}

/**
 * Puts the content of `fresh` in `part`, and keeps what the user had opened.
 * @param {HTMLElement} part
 * @param {HTMLElement} fresh
 */
function replace(part, fresh) {
  for (const details of all(HTMLDetailsElement, "details[id]", fresh)) {
    const old = document.getElementById(details.id);
    if (old instanceof HTMLDetailsElement) details.open = old.open;
  }
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  part.replaceChildren(...fresh.childNodes);
  restoreFields();
  const again = document.getElementById(focused?.id ?? "");
  again?.focus({ preventScroll: true });
  if (focused instanceof HTMLTextAreaElement && again instanceof HTMLTextAreaElement) {
    again.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
}

async function update() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const fresh of all(HTMLElement, "[data-live]", page)) {
    const part = document.getElementById(fresh.id);
    if (part && drawn.get(fresh.id) !== fresh.innerHTML) {
      drawn.set(fresh.id, fresh.innerHTML);
      replace(part, fresh);
    }
  }
  showAges();
  applyFilter();
}

/** @param {HTMLFormElement} form */
async function submit(form) {
  const path = form.dataset.call ?? "";
  const fields = Object.fromEntries(new FormData(form));
  let next = await send(form, path, fields);
  while (next?.confirm && (await ask(next.confirm))) {
    next = await send(form, path, { ...fields, confirmed: next.confirm });
  }
  if (!next?.open) return;
  for (const field of keptFields(form)) localStorage.removeItem(keyOf(field));
  if (root + next.open === location.pathname) await update();
  else location.assign(root + next.open);
}

document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && event.target.dataset.call) {
    event.preventDefault();
    void submit(event.target);
  }
});

document.addEventListener("input", (event) => {
  const field = keptFields(document).find((it) => it === event.target);
  if (field) localStorage.setItem(keyOf(field), field.value);
  if (event.target === filter) applyFilter();
});

document.addEventListener("keydown", (event) => {
  if (!isShortcut(event)) return;
  if (event.key === "/" && filter) {
    event.preventDefault();
    filter.focus();
  } else if (event.key === "j" || event.key === "k") {
    const links = all(HTMLElement, "[data-row]:not([hidden]) .name");
    const current = links.findIndex((link) => link.closest("li")?.contains(document.activeElement));
    links[Math.max(0, current + (event.key === "j" ? 1 : -1))]?.focus();
  }
});

restoreFields();
applyFilter();
void follow(drawn.size > 0 ? update : async () => {});
