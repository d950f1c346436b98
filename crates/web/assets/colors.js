// Colours the rows of each file as it comes into view.

import { all, root } from "./shared.js";

/** @param {string} repository */
export function colorFiles(repository) {
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !(target instanceof HTMLElement)) continue;
      observer.unobserve(target);
      void colorSide(repository, target, target.dataset.after, "tr.added, tr.same", 1);
      void colorSide(repository, target, target.dataset.before, "tr.removed", 0);
    }
  });
  for (const file of all(HTMLElement, "[data-after]")) observer.observe(file);
}

/**
 * @param {string} repository
 * @param {HTMLElement} file
 * @param {string | undefined} id The version of the file that these rows are from.
 * @param {string} selector
 * @param {number} column The cell that has a row's number in that version.
 */
async function colorSide(repository, file, id, selector, column) {
  const rows = all(HTMLTableRowElement, selector, file);
  if (!id || rows.length === 0) return;
  const query = new URLSearchParams({ id, path: file.dataset.file ?? "" });
  const response = await fetch(`${root}/r/${repository}/colors?${query}`);
  /** @type {[string, string][][]} */
  const lines = response.ok ? await response.json() : [];
  for (const row of rows) {
    const pieces = lines[Number(row.cells[column]?.textContent) - 1] ?? [];
    const cell = row.cells[2];
    // A row that spells out hidden characters stays as it is.
    if (cell?.textContent === pieces.map(([, text]) => text).join("")) cell.replaceChildren(...pieces.map(toNode));
  }
}

/** @param {[string, string]} piece */
function toNode([className, textContent]) {
  return className ? Object.assign(document.createElement("span"), { className, textContent }) : textContent;
}
