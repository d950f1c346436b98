// The review of one layer: gathers comments, replies and a verdict, and sends them together.

import { colorFiles } from "./colors.js";
import { load, save, toReview, writtenComments } from "./drafts.js";
import { find, focus, isRemoved, lineAt, moveFocus, numberOf, pathOf, putBelow, quoteOf, takesThread } from "./lines.js";
import { all, ask, follow, isShortcut, one, root, send } from "./shared.js";

const page = one(HTMLElement, "#review");
const { path = "", repository = "", key = "", head = "", standing = "" } = page.dataset;
const form = all(HTMLFormElement, "#verdict").at(0);
const threads = all(HTMLDetailsElement, "[data-thread]");
const threadIds = threads.map((thread) => thread.dataset.thread ?? "");
let draft = load(key);

function keep() {
  save(key, draft);
  showTally();
}

function showTally() {
  const { replies, resolved } = toReview(draft, head, threadIds);
  const count = writtenComments(draft).length + replies.length + resolved.length;
  one(HTMLElement, "#tally").textContent = count ? `${count} not sent yet` : "Pick a line or a paragraph to comment on it.";
}

/**
 * Shows the field for `comment`: below its line, or in the form if the page has no such line.
 * @param {import("./drafts.js").LineDraft} comment
 * @param {HTMLElement | undefined} line
 */
function showComment(comment, line) {
  const editor = one(HTMLElement, ".draft", document.importNode(one(HTMLTemplateElement, "#draft").content, true));
  const field = one(HTMLTextAreaElement, "textarea", editor);
  let place = `${comment.path}:${comment.line}`;
  if (comment.head !== head) place = `On “${comment.quote}” in an earlier version of ${comment.path}`;
  one(HTMLElement, "[data-place]", editor).textContent = line ? "" : place;
  const holder = line ? putBelow(line, editor) : one(HTMLElement, "#elsewhere").appendChild(editor);
  const discard = () => {
    draft.comments = draft.comments.filter((other) => other !== comment);
    holder.remove();
    keep();
  };
  field.value = comment.body;
  field.addEventListener("input", () => {
    comment.body = field.value;
    keep();
  });
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    if (!field.value.trim()) discard();
    if (line) focus(line);
  });
  one(HTMLElement, "button", editor).addEventListener("click", discard);
  return field;
}

/** @param {HTMLElement} line */
function commentOn(line) {
  const open = line.nextElementSibling?.querySelector(".draft textarea");
  if (open instanceof HTMLElement) return open.focus();
  const comment = {
    path: pathOf(line),
    line: numberOf(line),
    head,
    quote: quoteOf(line),
    isRemoved: isRemoved(line),
    takesThread: takesThread(line),
    body: "",
  };
  draft.comments.push(comment);
  showComment(comment, line).focus();
}

/** @param {HTMLDetailsElement} thread */
function fieldsOf(thread) {
  const reply = one(HTMLTextAreaElement, "[name=reply]", thread);
  return { reply, resolve: all(HTMLInputElement, "[name=resolve]", thread).at(0) };
}

/** @param {HTMLDetailsElement} thread */
function prepareThread(thread) {
  const { thread: id = "", on = "", at = "" } = thread.dataset;
  const line = at ? lineAt(on, Number(at)) : undefined;
  if (line) putBelow(line, thread);
  const { reply, resolve } = fieldsOf(thread);
  thread.addEventListener("input", () => {
    draft.replies[id] = reply.value;
    draft.resolved[id] = resolve?.checked ?? false;
    keep();
  });
}

/** @param {HTMLFormElement} filled */
async function submit(filled) {
  const verdict = new FormData(filled).get("verdict");
  const discards = filled.dataset.discards?.split(" ").filter(Boolean) ?? [];
  if (verdict === "request_changes" && discards.length > 0) {
    const question = `This discards ${discards.join(", ")}, with any approvals, to be built again. A comment would amend in place. Request changes?`;
    if (!(await ask(question))) return;
  }
  const next = await send(filled, path, { ...toReview(draft, head, threadIds), verdict, discards });
  if (next?.open) {
    localStorage.removeItem(key);
    location.assign(root + next.open);
  }
}

/**
 * Shows the draft that the browser has, in place of what the page shows.
 * @param {HTMLTextAreaElement} message
 */
function showDraft(message) {
  draft = load(key);
  draft.comments = writtenComments(draft);
  for (const editor of all(HTMLElement, ".draft")) (editor.closest(".below") ?? editor).remove();
  for (const comment of draft.comments) {
    const line = find(comment, head);
    if (line && comment.head !== head) Object.assign(comment, { head, line: numberOf(line) });
    showComment(comment, line);
  }
  for (const thread of threads) {
    const id = thread.dataset.thread ?? "";
    const { reply, resolve } = fieldsOf(thread);
    reply.value = draft.replies[id] ?? "";
    if (resolve) resolve.checked = draft.resolved[id] ?? false;
    thread.open ||= reply.value !== "";
  }
  message.value = draft.message;
  showTally();
}

/** @param {HTMLFormElement} verdict */
function prepare(verdict) {
  const message = one(HTMLTextAreaElement, "[name=message]", verdict);
  threads.forEach(prepareThread);
  showDraft(message);
  // Another tab has added to the draft, or has sent it.
  addEventListener("storage", (event) => {
    if (event.key === key) showDraft(message);
  });
  message.addEventListener("input", () => {
    draft.message = message.value;
    keep();
  });

  page.classList.add("commentable");
  for (const file of all(HTMLElement, "[data-file]")) file.querySelector("[data-line]")?.setAttribute("tabindex", "0");
  page.addEventListener("click", ({ target }) => {
    const line = target instanceof Element && !target.closest("a") ? target.closest("[data-line]") : null;
    if (line instanceof HTMLElement && getSelection()?.isCollapsed) commentOn(line);
  });
  document.addEventListener("keydown", (event) => {
    if (!isShortcut(event)) return;
    const line = event.target instanceof HTMLElement && event.target.dataset.line ? event.target : null;
    if (event.key === "j" || (line && event.key === "ArrowDown")) moveFocus(1);
    else if (event.key === "k" || (line && event.key === "ArrowUp")) moveFocus(-1);
    else if (line && (event.key === "c" || event.key === "Enter")) commentOn(line);
    else if (event.key === "f") message.focus();
    else return;
    event.preventDefault();
  });
  verdict.addEventListener("submit", (event) => {
    event.preventDefault();
    void submit(verdict);
  });
}

/** Says so if the layer has moved on. The page stays as it is, since it is being read. */
async function warnIfMoved() {
  const now = await (await fetch(`${root}${path}/standing`)).json();
  const banner = one(HTMLElement, "#moved");
  const hasSameHead = String(now).startsWith(head);
  one(HTMLElement, "span", banner).textContent = hasSameHead ? "There are new comments." : "This has changed since you opened it.";
  banner.hidden = now === standing || form?.ariaBusy === "true";
}

if (form) prepare(form);
colorFiles(repository);
void follow(warnIfMoved);
