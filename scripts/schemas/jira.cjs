// Usage: node jira.cjs DESCRIPTION REQUESTS_FOLDER. Run it through scripts/check-schemas.
const fs = require("node:fs");
const path = require("node:path");
const { requestFaults } = require("./rest.cjs");

const [description, folder] = process.argv.slice(2);
const read = (...parts) => JSON.parse(fs.readFileSync(path.join(...parts), "utf8"));
const api = read(description);
const sent = fs.readdirSync(folder).flatMap((file) => read(folder, file));
const requests = new Map(sent.map((request) => [JSON.stringify(request), request]));

const faults = new Set(
  [...requests.values()].flatMap((it) => requestFaults(api, it).map((fault) => `${it.method} ${it.url}: ${fault}`)),
);
const mistake = { method: "POST", url: "/rest/api/3/search/jql", body: { query: "project = OPS" } };
if (requests.size === 0 || requestFaults(api, mistake).length === 0) faults.add("this check is broken");
for (const fault of faults) console.error(`error: ${fault}`);
if (faults.size > 0) process.exitCode = 1;
else console.log(`ok: ${requests.size} different requests to Jira`);
