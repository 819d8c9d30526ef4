// Playwright drives only a Firefox of its own, so these use Puppeteer, which drives the one that users have.
import puppeteer, { type Page } from "puppeteer-core";
import { expect, onTestFinished, test } from "vitest";
import which from "which";
import { soon } from "../../support/clients/web.ts";
import { useMachines } from "../../support/machines.ts";
import { steps } from "../../support/model/model.ts";
import { startNginx } from "../../support/servers/nginx.ts";
import { freePort } from "../../support/servers/ports.ts";
import { bash, gate } from "../../support/sessions.ts";

const machines = useMachines();

const browsers = {
  chrome: () => ({
    executablePath: which.sync("chromium"),
    args: ["--disable-component-update", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])],
  }),
  firefox: () => ({
    executablePath: which.sync("firefox-esr", { nothrow: true }) ?? which.sync("firefox"),
    // It then can't reach its maker's services.
    extraPrefsFirefox: { "network.dns.disabled": true },
  }),
};

const textsOf = (page: Page, selector: string) =>
  soon(() => page.$$eval(selector, (all) => all.map((each) => each.value ?? each.textContent.trim())));

/** Signs in, and takes a turn on Anthropic's wire through an approval, a reload and the inspector. */
async function mainFlow(name: keyof typeof browsers, flags: string[]) {
  const { opened, open } = gate();
  machines.model.script = steps({ calls: [bash("echo hi > a.txt")] }, { text: "It is **done**.", hold: opened });
  const up = ["up", "--database-url", await machines.database(), ...flags];
  const [browser] = await Promise.all([
    puppeteer.launch({
      browser: name,
      acceptInsecureCerts: true,
      defaultViewport: { width: 1280, height: 800 },
      ...browsers[name](),
    }),
    machines.start(name, up, { config: { model: "scripted-anthropic/test" } }),
  ]);
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const errors: unknown[] = [];
  page.on("pageerror", (error) => errors.push(error));
  const press = (label: string) => page.locator(`button::-p-text(${label})`).click();

  await page.goto((await machines.client(name).api.access.createLoginLink({})).url);
  await page.locator("[aria-label=Permissions]").fill("ask");
  expect(await browser.cookies()).toMatchObject([{ secure: true, httpOnly: true }]);
  await page.type("textarea", "Write a file");
  await page.keyboard.press("Enter");
  await press("Allow once");
  // The model has not finished, so nothing on the way held this back.
  await textsOf(page, ".prose strong").toEqual(["done"]);
  await page.type("textarea", "a draft");
  await page.reload();
  await textsOf(page, "textarea").toEqual(["a draft"]);
  open();
  await page.waitForSelector(".turn-end");
  await textsOf(page, "article").toEqual(["Write a file", "It is done."]);

  await page.click("button[aria-label=Details]");
  await textsOf(page, ".diff .added").toEqual(["1+hi"]);
  await press("Usage");
  await textsOf(page, "dd").toEqual(["200", "0", "20", "unknown"]);
  await page.waitForSelector("td ::-p-text(scripted-anthropic/test)");
  expect(machines.model.requests.at(-1)?.wire).toBe("anthropic");
  expect(page.url()).toMatch(/^https:/);
  expect(errors).toEqual([]);
}

test("the main flow works in Chromium over the coordinator's own HTTPS", async () => {
  const [port, { cert, key, ca }] = [await freePort(), await machines.certificate("localhost")];
  const address = ["--port", `${port}`, "--public-url", `https://localhost:${port}`, "--public-ca", ca];
  await mainFlow("chrome", [...address, "--tls-cert", cert, "--tls-key", key]);
}, 120_000);

test("the main flow works in Firefox, behind nginx with the shipped config", async () => {
  const [port, pem] = [await freePort(), await machines.certificate("localhost")];
  const { url } = machines.own(await startNginx(machines.root, port, pem));
  await mainFlow("firefox", ["--port", `${port}`, "--public-url", url, "--public-ca", pem.ca]);
}, 120_000);
