// Uses the page as a reviewer would. `scripts/check-page` runs this.

const assert = require("node:assert/strict");
const { after, afterEach, before, test } = require("node:test");
const { start } = require("./demo.cjs");

let demo;
let page;
before(async () => {
  demo = await start();
  page = demo.page;
});
afterEach(() => assert.deepEqual(demo.faults.splice(0), []));
after(() => demo.stop());

const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const sees = (text) => page.getByText(text).first().waitFor();
const rowOf = (title) => page.locator("[data-row]", { hasText: title });

async function send(verdict) {
  await page.getByRole("radio", { name: new RegExp(`^${verdict}`) }).check();
  await press("Send the review");
}

async function approve(layer) {
  await follow(`Review ${layer}`);
  await send("Approve");
  await page.locator("#standing").waitFor();
}

test("the inbox says who acts next, keeps itself up to date, and can be filtered", async () => {
  await page.goto(demo.url);
  await rowOf("Cheer people on").getByRole("link", { name: "Answer" }).waitFor();
  await demo.look("inbox");
  const needsYou = page.locator("[data-group]", { hasText: "Needs you" });
  await needsYou.getByText("Remind people of the time").waitFor();
  assert.match(await rowOf("Say goodbye").innerText(), /blocked by T-2/);

  await page.keyboard.press("/");
  await page.keyboard.type("welcome");
  assert.equal(await page.locator("[data-row]:visible").count(), 1);
});

test("a ticket goes from made to landed through the page alone", async () => {
  await follow("New ticket");
  await page.getByLabel("Title").fill("Wish a good day");
  await page.getByLabel("What should change").fill("A script that wishes *anybody* a good day.");
  await demo.look("new");
  await press("Make the ticket");
  await page.getByRole("log").getByText("Reading greet.sh and test.sh").first().waitFor();
  await demo.look("working");

  await follow("Review design");
  await page.getByText("A name with spaces must be quoted.").click();
  await page.keyboard.type("Say so in its usage.");
  await page.reload();
  assert.equal(await page.getByLabel("Your comment").inputValue(), "Say so in its usage.");
  await demo.look("design");
  const secondTab = await page.context().newPage();
  await secondTab.goto(page.url());
  await secondTab.getByLabel("Your comment").fill("Say so in its usage line.");
  await page.waitForFunction(() => document.querySelector(".draft textarea")?.value.endsWith("line."));
  await send("Comment");
  await sees("answer 1 comment");
  await secondTab.getByLabel("Your comment").waitFor({ state: "detached" });
  await secondTab.close();

  await follow("Review design");
  await follow("Show only what changed");
  assert.deepEqual(await page.locator("tr.added td:last-child").allInnerTexts(), [
    "- A real agent would have written here what you asked for.",
  ]);
  await sees("I am a script");
  await page.getByLabel("Resolve, when I send").check();
  await demo.look("since");
  await send("Approve");
  await approve("plan");

  await page.getByLabel("Your answer").fill("Yes, it should.");
  await demo.look("question");
  await press("Send the answer");

  await follow("Review slice-1");
  await page.locator(".diff .string").first().waitFor();
  await page.locator("tr", { hasText: "exit 2" }).click();
  await page.keyboard.type("Why 2?");
  await demo.look("diff");
  demo.sh(`git worktree add --quiet ../person T-7/slice-1
    cd ../person; sed -i '2i # One more line.' say-T-7.sh; git commit --quiet --all -m More
    cd -; git worktree remove ../person`);
  await send("Approve");
  await sees("slice-1 has changed since you read it");
  await sees("This has changed since you opened it");
  await demo.look("moved");
  await follow("Reload");
  await sees("One more line");
  assert.equal(await page.locator("tr:has-text('exit 2') + tr textarea").inputValue(), "Why 2?");
  await send("Comment");
  await sees("answer 1 comment on slice-1");

  await follow("Review slice-1");
  await page.locator(".thread > summary", { hasText: "say-T-7.sh:8" }).waitFor();
  await page.getByLabel("Resolve, when I send").check();
  await send("Approve");
  await page.locator("#standing").getByText("Landed").waitFor();
  await page.getByText("Cost", { exact: false }).first().click();
  await demo.look("landed");
  assert.equal(demo.sh("sh say-T-7.sh Ada"), "Good day, Ada!");
});

test("a change request says what it discards first, and the keyboard is enough", async () => {
  await page.goto(demo.url);
  await rowOf("Welcome newcomers").locator(".name").click();
  await follow("design");
  await page.locator(".commentable").waitFor();
  for (const key of ["j", "j", "c"]) await page.keyboard.press(key);
  await page.keyboard.type("Start again.");
  for (const key of ["Escape", "f", "Tab", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("dialog").getByText("This discards plan, slice-1").waitFor();
  await demo.look("discard");
  await page.keyboard.press("Enter");
  assert.match(demo.sh("git branch"), /T-2\/slice-1/);
});
