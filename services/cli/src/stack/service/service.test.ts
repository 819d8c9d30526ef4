import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { launchd } from "./service.ts";

test("launchd is given the new job only once the old one has gone", async () => {
  const dir = mkdtempSync(join(tmpdir(), "baton-launchctl-"));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(dir, { recursive: true });
  });
  // The job is still listed the first two times that it is asked about.
  const script = `#!/bin/sh\necho "$1" >> "$0.calls"\n[ "$1" != print ] || [ "$(grep -c print "$0.calls")" -le 2 ]\n`;
  writeFileSync(join(dir, "launchctl"), script, { mode: 0o755 });
  vi.stubEnv("PATH", `${dir}:${process.env.PATH}`);
  await launchd("baton-up", dir).start();
  expect(readFileSync(join(dir, "launchctl.calls"), "utf8")).toBe("bootout\nprint\nprint\nprint\nbootstrap\n");
});
