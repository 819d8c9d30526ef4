import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@baton/client";
import type { Page } from "playwright-core";
import { type Browser, composer, openBrowser, say } from "../support/clients/browser.ts";
import { type Cluster, startCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { steps } from "../support/model/model.ts";
import { type Figure, median, percentile } from "./measure.ts";

const size = 10_000;
const tokensPerSecond = 200;
const streamSeconds = 8;
const scrolledFrames = 240;
const rowPx = 36;

const passage =
  "## Findings\n\nThe **retry** path calls `connect` twice, as [the log](https://example.com) shows.\n\n" +
  "- It opens a socket\n- It never closes the first\n\n```ts\nconst socket = await connect({ retries: 3 });\n```\n\n";

/** A real session, made by real turns. */
async function longSession({ client, model }: Cluster) {
  const calls = Array(23).fill({ name: "list_directory", input: { path: "." } });
  model.script = steps({ text: "Looking.", calls }, ({ prompt }) => `${passage}Answered ${prompt}.`);
  const { id } = await client.create();
  let turns = 0;
  for (let head = 0; head < size; model.requests.length = 0) {
    for await (const { seq } of client.run({ text: `question ${++turns}`, session: { resumeSessionId: id } })) {
      head = Math.max(head, seq);
    }
  }
  return { path: `/s/${id}`, lastWords: `Answered question ${turns}.` };
}

async function addSessions(client: Client) {
  for (let made = 0; made < size; made += 200) {
    await Promise.all(Array.from({ length: 200 }, (_, index) => client.create({ title: `Chat ${made + index}` })));
  }
}

/** Time that the page's thread spends on `work`, which other load on the machine doesn't stretch. */
async function cpuMsOf(page: Page, work: () => Promise<unknown>) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  await work();
  const { metrics } = await devtools.send("Performance.getMetrics");
  return 1000 * Number(metrics.find(({ name }) => name === "TaskDuration")?.value);
}

/** Whatever the welcome page loads, as it came over the wire. */
async function scriptKb(browser: Browser) {
  const page = await browser.open("/");
  await composer(page).waitFor();
  const bytes = await page.evaluate<number>(`performance.getEntriesByType("resource")
    .filter(({ name }) => name.endsWith(".js")).reduce((sum, entry) => sum + entry.encodedBodySize, 0)`);
  await page.close();
  return bytes / 1000;
}

/** From the start of navigation to the frame that shows the last reply. */
async function timeOpening(browser: Browser, path: string, lastWords: string) {
  const page = await browser.context.newPage();
  await page.addInitScript(`window.shown = new Promise(function look(resolve) {
    const there = document.querySelector(".stream")?.textContent.includes(${JSON.stringify(lastWords)});
    requestAnimationFrame(() => (there ? resolve(performance.now()) : look(resolve)));
  })`);
  let ms = 0;
  const cpuMs = await cpuMsOf(page, async () => {
    await page.goto(path);
    ms = await page.evaluate<number>("window.shown");
  });
  await page.close();
  return { ms, cpuMs };
}

async function typeWhileStreaming({ model }: Cluster, page: Page): Promise<Figure[]> {
  const tokens = passage.repeat(100).match(/.{1,4}/gs) ?? [];
  const text = [...tokens.slice(0, tokensPerSecond * streamSeconds), "\n\nThe end."];
  // Two tokens a chunk, since a timer can't keep a pace of 5 ms.
  const pairs = text.flatMap((token, index) => (index % 2 ? [] : token + (text[index + 1] ?? "")));
  model.script = () => ({ text: pairs, chunkMs: 2000 / tokensPerSecond - 1 });
  await say(page, "Write at length");
  await page.locator("[aria-busy=true]").waitFor();
  await page.evaluate(`window.delays = []; addEventListener("keydown", ({ timeStamp }) =>
    requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp))))`);
  const startedMs = performance.now();
  const cpuMs = await cpuMsOf(page, async () => {
    while (await page.evaluate('document.querySelector("[aria-busy=true]") !== null')) {
      await page.keyboard.press("a");
      await sleep(80);
    }
  });
  const tookMs = performance.now() - startedMs;
  const delays = await page.evaluate<number[]>("delays");
  return [
    { name: "web: stream while typing", value: (1000 * text.length) / tookMs, unit: "tokens/s" },
    { name: "web: key to paint during it, median", value: median(delays), unit: "ms" },
    { name: "web: key to paint during it, 95th percentile", value: percentile(delays, 0.95), unit: "ms" },
    { name: "web: page's thread busy during it", value: (100 * cpuMs) / tookMs, unit: "%" },
  ];
}

async function scrollList(page: Page): Promise<Figure[]> {
  await eventually(() => page.evaluate(`document.querySelector(".session-list ul")?.offsetHeight > ${size * rowPx}`));
  let frames: number[] = [];
  const cpuMs = await cpuMsOf(page, async () => {
    frames = await page.evaluate<number[]>(`(async () => {
      const list = document.querySelector(".session-list");
      const frames = [];
      for (let last = await new Promise(requestAnimationFrame); frames.length < ${scrolledFrames}; ) {
        list.scrollBy(0, 100);
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
      }
      return frames;
    })()`);
  });
  return [
    { name: "web: scrolling 10,000 sessions, median frame", value: median(frames), unit: "ms" },
    { name: "web: scrolling 10,000 sessions, 95th percentile frame", value: percentile(frames, 0.95), unit: "ms" },
    { name: "web: scrolling 10,000 sessions, CPU a frame", value: cpuMs / scrolledFrames, unit: "ms" },
  ];
}

/** The web app's figures, in a real Chromium against a real cluster. */
export async function benchWeb(): Promise<Figure[]> {
  const cluster = await startCluster({ direct: true, privatePostgres: true });
  let browser: Browser | undefined;
  try {
    const { path, lastWords } = await longSession(cluster);
    // Files that the service worker has kept would count at their full size.
    browser = await openBrowser(cluster.client, { serviceWorkers: "block" });
    const script = await scriptKb(browser);
    const opens = [];
    while (opens.length < 5) opens.push(await timeOpening(browser, path, lastWords));
    const page = await browser.open(path);
    const typing = await typeWhileStreaming(cluster, page);
    await page.close();
    await addSessions(cluster.client);
    return [
      { name: "web: compressed script before first paint", value: script, unit: "kB" },
      { name: "web: open a 10,000-record session", value: median(opens.map(({ ms }) => ms)), unit: "ms" },
      { name: "web: CPU of the page for that", value: median(opens.map(({ cpuMs }) => cpuMs)), unit: "ms" },
      ...typing,
      ...(await scrollList(await browser.open("/"))),
    ];
  } finally {
    await browser?.close();
    await cluster.stop();
  }
}
