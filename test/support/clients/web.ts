import type { Locator } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { type Cluster, type ClusterOptions, startCluster } from "../cluster.ts";
import { begin } from "../sessions.ts";
import { type Browser, openBrowser } from "./browser.ts";

/** One cluster and one browser for a file. Every test also fails on anything that the browser complained of. */
export function setUpWeb(options: ClusterOptions) {
  const web = {
    cluster: undefined as unknown as Cluster,
    browser: undefined as unknown as Browser,
    /** Begins a session and opens its page. */
    async chat(prompt: string, create?: Parameters<typeof begin>[2]) {
      const window = await begin(web.cluster.client, prompt, create);
      return { window, page: await web.browser.open(`/s/${window.id}`) };
    },
  };
  beforeAll(async () => {
    web.cluster = await startCluster(options);
    web.browser = await openBrowser(web.cluster.client, { permissions: ["clipboard-read", "clipboard-write"] });
  });
  afterEach(async () => {
    await Promise.all(web.browser.context.pages().map((page) => page.close()));
    expect(web.browser.problems.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    await web.browser?.close();
    await web.cluster?.stop();
  });
  return web;
}

export const soon = <Value>(read: () => Promise<Value>) => expect.poll(read, { timeout: 30_000, interval: 25 });

export const textsOf = (locator: Locator) =>
  soon(async () => (await locator.allTextContents()).map((text) => text.trim()));

export const gone = (locator: Locator) => locator.waitFor({ state: "hidden" });
