import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { fetchNatsServer, fromRelease } from "./binary.ts";

const name = `nats-server-v2.10.29-${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;

/** A release laid out as the NATS project's are, whose server only tells its version. */
async function mockRelease({ tampered = false } = {}) {
  const root = mkdtempSync(join(tmpdir(), "baton-release-"));
  mkdirSync(join(root, name));
  writeFileSync(join(root, name, "nats-server"), "#!/bin/sh\necho nats-server: v2.10.29\n", { mode: 0o755 });
  const archive = execFileSync("tar", ["-czf", "-", name], { cwd: root });
  const sum = createHash("sha256").update(archive).digest("hex");
  const files: Record<string, string | Buffer> = {
    "/v2.10.29/SHA256SUMS": `${"0".repeat(64)}  ${name}.zip\n${sum}  ${name}.tar.gz\n`,
    [`/v2.10.29/${name}.tar.gz`]: tampered ? Buffer.concat([archive, Buffer.alloc(512)]) : archive,
  };
  const server = createServer(({ url = "" }, response) => response.writeHead(files[url] ? 200 : 404).end(files[url]));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    rmSync(root, { recursive: true });
  });
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, cache: join(root, "my cache") };
}

test("fetches a release, from the first source that has it", async () => {
  const { url, cache } = await mockRelease();
  await fetchNatsServer(join(cache, "nats-server"), [fromRelease(`${url}/elsewhere`), fromRelease(url)]);
  expect(String(execFileSync(join(cache, "nats-server")))).toBe("nats-server: v2.10.29\n");
  expect(readdirSync(cache)).toEqual(["nats-server"]);
});

test("keeps nothing of an archive that fails its checksum, and says what to do", async () => {
  const { url, cache } = await mockRelease({ tampered: true });
  await expect(fetchNatsServer(join(cache, "nats-server"), [fromRelease(url)])).rejects.toThrow(
    /does not match its published checksum\nInstall nats-server/,
  );
  expect(readdirSync(cache)).toEqual([]);
});

test("asks for a release through HTTPS_PROXY", async () => {
  const asked: string[] = [];
  const proxy = createServer().on("connect", ({ url = "" }, socket) => {
    asked.push(url);
    socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    proxy.close();
    vi.unstubAllEnvs();
  });
  vi.stubEnv("https_proxy", `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`).stubEnv("no_proxy", "");
  const { url, cache } = await mockRelease();
  await expect(fromRelease(url.replace("http", "https"))(cache)).rejects.toThrow("SHA256SUMS");
  expect(asked).toEqual([new URL(url).host]);
});
