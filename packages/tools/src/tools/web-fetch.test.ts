import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { gzipSync } from "node:zlib";
import { isPublicAddress } from "@baton/config/address";
import { limits } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import { fixture, png } from "../testing.ts";
import { download } from "../web/download.ts";

async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  const seen = { connections: 0 };
  server.on("connection", () => seen.connections++);
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  return { port, url: `http://127.0.0.1:${port}/`, seen };
}

const page = (type: string, body: string | Buffer, status = 200) =>
  serve((_, response) => response.writeHead(status, { "content-type": type }).end(body));
const redirect = (location: string) => serve((_, response) => response.writeHead(302, { location }).end());
const allowed = () => fixture({ allowHosts: ["127.0.0.1"] });

test.each(
  `0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.0.9 172.16.0.1 172.31.255.255 192.0.0.8 192.168.1.1 198.18.0.1 224.0.0.1
  240.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2001::1 2002:a00:1:: fc00::1
  fd12::1 fe80::1 fec0::1 ff02::1`.split(/\s+/),
)("%s is not public", (address) => expect(isPublicAddress(address)).toBe(false));

test.each(["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"])("%s is public", (address) =>
  expect(isPublicAddress(address)).toBe(true),
);

test.each(["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])("never dials %s unasked", async (host) => {
  const { run } = await fixture();
  const { port, seen } = await page("text/plain", "private");
  const outcome = await run("web_fetch", { url: `http://${host}:${port}/` });
  expect(outcome).toMatchObject({ status: "error", output: expect.stringMatching(/private address.*allow_hosts/) });
  expect(seen.connections).toBe(0);
});

test.each(["127.0.0.1", "localhost"])("judges a redirect to %s anew", async (host) => {
  const inner = await page("text/plain", "private");
  const outer = await redirect(`http://${host}:${inner.port}/`);
  const { run } = await fixture({ allowHosts: [`127.0.0.1:${outer.port}`] });
  expect((await run("web_fetch", { url: outer.url })).output).toContain("private address");
  expect([outer.seen.connections, inner.seen.connections]).toEqual([1, 0]);
});

test("follows a redirect to another host only if that host is permitted too", async () => {
  const target = await page("text/plain", "arrived");
  const { url } = await redirect(`http://localhost:${target.port}/`);
  const { run } = await fixture({ allowHosts: ["127.0.0.1", "localhost"] });
  const fetchWith = (...allow: string[]) => run("web_fetch", { url }, { level: "ask", allow });
  expect((await fetchWith("web_fetch(127.0.0.1)")).output).toContain(`fetch http://localhost:${target.port}/`);
  expect(target.seen.connections).toBe(0);
  expect((await fetchWith("web_fetch(localhost)")).output).toContain("arrived");
});

test.each([
  ["/again", /more than 5 times/],
  ["file:///nothing", /not a web page/],
])("refuses a redirect to %s", async (location, reason) => {
  const { run } = await allowed();
  expect((await run("web_fetch", { url: (await redirect(location)).url })).output).toMatch(reason);
});

test("turns a page into Markdown", async () => {
  const { url } = await page(
    "text/html",
    `<style>p{}</style><script>run()</script><nav>Menu</nav><h1>Ţară</h1><p>See <a href="b.html">this</a> &amp; that.
    <img src="data:image/png;base64,AAAA"></p><pre><code>a\n  b</code></pre><footer>Legal</footer>`,
  );
  const { run } = await allowed();
  expect((await run("web_fetch", { url: `${url}docs/a.html` })).output).toBe(
    `[${url}docs/a.html: HTTP 200]\n# Ţară\n\nSee [this](${url}docs/b.html) & that.\n\n\`\`\`\na\n  b\n\`\`\``,
  );
});

test.each([
  ["text/plain; charset=ISO-8859-1", Buffer.from("café", "latin1"), "café"],
  ["text/plain; charset=windows-1252", Buffer.from("\x935 \x80\x94", "latin1"), "“5 €”"],
  ["text/html", Buffer.from('<meta charset="gbk"><p>\xd6\xd0', "latin1"), "中"],
  ["application/json", '{"a":"<b>"}', '{"a":"<b>"}'],
  ["application/zip", Buffer.from([1, 0]), "Binary content (application/zip)"],
])("decodes %s", async (type, body, text) => {
  const { run } = await allowed();
  expect((await run("web_fetch", { url: (await page(type, body)).url })).output).toContain(text);
});

test("shows an image, and reports an error page", async () => {
  const { run } = await allowed();
  const image = await run("web_fetch", { url: (await page("image/png", png)).url });
  expect(image.images).toMatchObject([{ mediaType: "image/png", bytes: png }]);
  const missing = await run("web_fetch", { url: (await page("text/plain", "gone", 404)).url });
  expect(missing).toMatchObject({ status: "error", output: expect.stringMatching(/HTTP 404\]\ngone/) });
});

test("gives a long page in parts", async () => {
  const paragraphs = Array.from({ length: 9000 }, (_, index) => `中文 ${index}`);
  const { url } = await page("text/html", paragraphs.map((text) => `<p>${text}</p>`).join(""));
  const { run } = await allowed();
  const parts: string[] = [];
  for (let offset = 0; !Number.isNaN(offset); ) {
    const { output } = await run("web_fetch", { url, offset });
    parts.push(output.replace(/^.*\n|\n\[Go on.*$/g, ""));
    offset = Number(/offset (\d+)/.exec(output)?.[1]);
  }
  expect(parts).toHaveLength(3);
  expect(parts.join("")).toBe(paragraphs.join("\n\n"));
});

test("a long stretch of text without tags comes through whole", async () => {
  const text = Array.from({ length: 6000 }, (_, index) => `w${index}`).join(" ");
  const { run } = await allowed();
  for (const [html, expected] of [
    [`<p>${text}</p>`, text],
    [`<pre>${text.replaceAll(" ", "\n")}</pre>`, text.replaceAll(" ", "\n")],
  ] as const) {
    expect((await run("web_fetch", { url: (await page("text/html", html)).url })).output).toContain(expected);
  }
});

const guard = (deadline: AbortSignal) => ({ allowHosts: ["127.0.0.1"], mayFollow: async () => true, deadline });

test("caps a body after decompression", async () => {
  const bomb = gzipSync(Buffer.alloc(4 * limits.maxFetchBytes, "a"));
  const { url } = await serve((_, response) => response.writeHead(200, { "content-encoding": "gzip" }).end(bomb));
  const { body, isCut } = await download(new URL(url), guard(new AbortController().signal));
  expect([body.length, isCut]).toEqual([limits.maxFetchBytes, true]);
});

test("gives up on a body that never ends", async () => {
  const { url } = await serve((_, response) => response.write("start"));
  await expect(download(new URL(url), guard(AbortSignal.timeout(100)))).rejects.toThrow("in time");
});

test.each(["example", "file:///nothing", "http://me:pw@site.test/"])("%s is invalid", async (url) => {
  const { judge } = await fixture();
  expect((await judge("web_fetch", { url })).verdict).toBe("invalid");
});
