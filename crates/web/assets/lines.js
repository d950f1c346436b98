// The rows and paragraphs of a review that a comment can be put on.

import { all } from "./shared.js";

const MAX_QUOTE = 200;

/** @param {Element} line */
export const pathOf = (line) => line.closest("[data-file]")?.getAttribute("data-file") ?? "";

/** @param {Element} line */
export const takesThread = (line) => !line.closest("[data-no-threads]");

/** @param {HTMLElement} line */
export const numberOf = (line) => Number(line.dataset.line);

/** @param {Element} line */
export const isRemoved = (line) => line.classList.contains("removed");

/** @param {Element} line */
export function quoteOf(line) {
  const text = line instanceof HTMLTableRowElement ? line.cells[2] : line;
  return (text?.textContent ?? "").replace(/\s+/g, " ").trim().slice(0, MAX_QUOTE);
}

/** @param {string} path */
export function linesOf(path) {
  const file = all(HTMLElement, "[data-file]").find((it) => it.dataset.file === path);
  return file ? all(HTMLElement, "[data-line]", file) : [];
}

/**
 * The row with this `number`, or the paragraph that holds it.
 * @param {string} path
 * @param {number} number
 */
export function lineAt(path, number) {
  const lines = linesOf(path).filter((line) => !isRemoved(line));
  const line = lines.findLast((it) => numberOf(it) <= number);
  return line && (numberOf(line) === number || line.matches(".block")) ? line : undefined;
}

/**
 * Where `comment` belongs in `head`. If it was written on another, only its text can tell, and only
 * if that is there once.
 * @param {import("./drafts.js").LineDraft} comment
 * @param {string} head
 */
export function find(comment, head) {
  const alike = linesOf(comment.path).filter(
    (line) => quoteOf(line) === comment.quote && isRemoved(line) === comment.isRemoved,
  );
  if (comment.head !== head) return alike.length === 1 ? alike[0] : undefined;
  return alike.find((line) => numberOf(line) === comment.line) ?? lineAt(comment.path, comment.line);
}

/**
 * Shows `content` below `line`, and gives what holds it there.
 * @param {HTMLElement} line
 * @param {HTMLElement} content
 */
export function putBelow(line, content) {
  const holder = document.createElement(line instanceof HTMLTableRowElement ? "tr" : "div");
  holder.className = "below";
  if (holder instanceof HTMLTableRowElement) Object.assign(holder.insertCell(), { colSpan: 3 }).append(content);
  else holder.append(content);
  line.after(holder);
  line.closest("details")?.setAttribute("open", "");
  return holder;
}

/**
 * Moves the focus to the next line that is shown, or the one before.
 * @param {1 | -1} step
 */
export function moveFocus(step) {
  const lines = all(HTMLElement, "details[open] [data-line]");
  const current = lines.findIndex((line) => line === document.activeElement);
  const next = current < 0 ? lines.find((it) => it.getBoundingClientRect().top > 0) : lines[current + step];
  if (next) focus(next);
}

/** @param {HTMLElement} line */
export function focus(line) {
  if (!line.hasAttribute("tabindex")) line.tabIndex = -1;
  line.focus();
}
