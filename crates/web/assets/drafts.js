// A review that has not been sent. The browser keeps it, so that it outlives a reload.

/**
 * @typedef {object} LineDraft
 * @property {string} path
 * @property {number} line
 * @property {string} head The commit that `line` is counted in.
 * @property {string} quote The text that the comment is about.
 * @property {boolean} isRemoved Whether the change removes that text.
 * @property {boolean} takesThread Whether the forge can put a thread there.
 * @property {string} body
 *
 * @typedef {object} Draft
 * @property {string} message
 * @property {LineDraft[]} comments
 * @property {Record<string, string>} replies By the thread's id.
 * @property {Record<string, boolean>} resolved By the thread's id.
 */

/**
 * @param {string} key
 * @returns {Draft}
 */
export function load(key) {
  const stored = JSON.parse(localStorage.getItem(key) ?? "{}");
  return { message: "", comments: [], replies: {}, resolved: {}, ...stored };
}

/**
 * @param {string} key
 * @param {Draft} draft
 */
export function save(key, draft) {
  localStorage.setItem(key, JSON.stringify(draft));
}

/** @param {Draft} draft */
export const writtenComments = (draft) => draft.comments.filter((it) => it.body.trim());

/**
 * What qrspi is sent of `draft`. A comment that has no line in `head` goes in the message.
 * @param {Draft} draft
 * @param {string} head
 * @param {string[]} threads The ids of the threads that there are.
 */
export function toReview(draft, head, threads) {
  /** @param {LineDraft} it */
  const quoted = (it) => `> ${it.quote.trim()}\n\n${it.body}`;
  const written = writtenComments(draft);
  const loose = written.filter((it) => it.head !== head || !it.takesThread);
  const asides = loose.map((it) => `On ${it.head === head ? "" : "an earlier version of "}${it.path}:\n\n${quoted(it)}`);
  return {
    head,
    message: [draft.message, ...asides].join("\n\n"),
    comments: written
      .filter((it) => !loose.includes(it))
      .map((it) => ({
        path: it.path,
        line: it.line,
        body: it.isRemoved ? `On the removed line:\n\n${quoted(it)}` : it.body,
      })),
    replies: threads.map((id) => [id, draft.replies[id]?.trim()]).filter(([, text]) => text),
    resolved: threads.filter((id) => draft.resolved[id]),
  };
}
