// Runs Chromium for browser_test.go. Each line of input is {code, args}: the
// body of an async function. Each line of output is {value} or {error}.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2] });
let page, problems;

// A script error, a breach of the CSP or an outside request fails the test.
async function newTab(options) {
  await page?.context().close();
  problems = [];
  page = await (await browser.newContext(options)).newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && problems.push(message.text()));
  page.on("request", (request) => /^http:\/\/(127\.0\.0\.1|localhost):/.test(request.url()) || problems.push(`fetched ${request.url()}`));
}

const AsyncFunction = (async () => {}).constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const { code, args } = JSON.parse(line);
  try {
    const value = await new AsyncFunction("page", "args", "newTab", code)(page, args, newTab);
    console.log(JSON.stringify({ value: typeof value === "string" ? value : JSON.stringify(value), error: problems.join("\n") }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
}
await browser.close();
