import type { Client } from "@baton/client";
import axe from "axe-core";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import which from "which";

interface Options extends BrowserContextOptions {
  /** A proxy's URL, to use in place of the coordinator's. */
  through?: string;
}

/** A real Chromium, signed in with the role of `client`. */
export async function openBrowser(client: Client, { through, ...options }: Options = {}) {
  const browser = await chromium.launch({ executablePath: await which("chromium") });
  const link = new URL((await client.api.access.createLoginLink({})).url);
  const { origin } = new URL(through ?? link);
  const context = await browser.newContext({ baseURL: origin, viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(40_000);

  /** Uncaught errors, breaches of the content security policy, and requests to other hosts. */
  const problems: string[] = [];
  context.on("weberror", (error) => problems.push(String(error.error().stack)));
  context.on("console", (message) => /Content Security Policy/i.test(message.text()) && problems.push(message.text()));
  context.on("request", (request) => {
    const target = request.url();
    if (!target.startsWith("data:") && new URL(target).origin !== origin) problems.push(`requested ${target}`);
  });

  async function open(path: string) {
    const page = await context.newPage();
    await page.goto(path);
    return page;
  }

  const first = await open(origin + link.pathname + link.hash);
  await first.getByRole("heading", { name: /New chat|Sessions/ }).waitFor();
  await first.close();
  return { context, problems, open, close: () => browser.close() };
}

export type Browser = Awaited<ReturnType<typeof openBrowser>>;

export const composer = (page: Page) => page.getByRole("textbox", { name: "Message", exact: true });
export const stream = (page: Page) => page.getByRole("region", { name: "Conversation" });

export const button = (within: Pick<Page, "getByRole">, name: string | RegExp) =>
  within.getByRole("button", { name, exact: true });

export async function say(page: Page, text: string) {
  await composer(page).fill(text);
  await composer(page).press("Enter");
}

/** A double click whose first half has had its effect before the second lands, on whatever is there by then. */
export async function slowDoubleClick(target: Locator, effect: () => Promise<unknown>) {
  await target.click();
  await effect();
  await target.page().mouse.down({ clickCount: 2 });
  await target.page().mouse.up({ clickCount: 2 });
}

/** What axe finds serious or critical. */
export async function accessibilityFaults(page: Page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>('axe.run({ resultTypes: ["violations"] })');
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html.slice(0, 160)).join(" | ")}`);
}
