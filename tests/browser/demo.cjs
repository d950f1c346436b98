// Starts `qrspi demo --serve` in a sealed environment, and a browser on its page.

const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const readline = require("node:readline");
const { chromium } = require("playwright-core");

const QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const WIDTHS = { wide: 1100, phone: 390 };

async function start() {
  const temp = fs.mkdtempSync(path.join(os.tmpdir(), "qrspi-page-"));
  const env = { PATH: "/usr/bin:/bin", TMPDIR: temp, HOME: temp, GIT_CONFIG_NOSYSTEM: "1" };
  const qrspi = spawn(process.env.QRSPI, ["demo", "--serve"], { env, stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(qrspi, "exit");
  const [line] = await Promise.race([once(readline.createInterface(qrspi.stdout), "line"), ended]);
  const url = String(line).replace("Open ", "");
  const folder = fs.readdirSync(temp).find((name) => name.startsWith("qrspi-demo-"));
  const repository = path.join(temp, folder, "greetings");

  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: QUIET });
  const context = await browser.newContext({ viewport: { width: WIDTHS.wide, height: 720 } });
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  // Errors of scripts, what the security policy has blocked, and requests to anywhere else.
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content.Security/i.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));

  return {
    page,
    url,
    faults,
    sh: (script) => execFileSync("sh", ["-ec", script], { cwd: repository, env, encoding: "utf8" }).trim(),

    // Notes a fault if the screen is wider than its window, at either width.
    async look(name) {
      for (const [size, width] of Object.entries(WIDTHS).toReversed()) {
        await page.setViewportSize({ width, height: 720 });
        if ((await page.evaluate(() => document.documentElement.scrollWidth)) > width) faults.push(`${name} overflows`);
        for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : []) {
          await page.emulateMedia({ colorScheme });
          const file = path.join(process.env.SCREENSHOTS, `${name}-${size}-${colorScheme}.png`);
          await page.screenshot({ path: file, fullPage: true, caret: "initial" });
        }
      }
    },

    async stop() {
      await browser.close();
      qrspi.kill();
      await ended;
      fs.rmSync(temp, { recursive: true, force: true });
    },
  };
}

module.exports = { start };
