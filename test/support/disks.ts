// Disks that a test can fill, or cut the power to. Each is mounted in a namespace of its own, and goes with the test.
import { execFileSync } from "node:child_process";
import { appendFileSync, closeSync, existsSync, mkdirSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Running } from "./processes.ts";

async function mount(directory: string, source: string[], asUser: boolean) {
  mkdirSync(directory, { recursive: true });
  const script = `mount "$@" && echo mounted && exec sleep 600`;
  const namespaces = [...(asUser ? ["--map-root-user"] : []), "--mount"];
  const holder = new Running("disk", "unshare", [...namespaces, "sh", "-c", script, "sh", ...source, directory]);
  onTestFinished(() => holder.dispose());
  await holder.waitFor("mounted");
  return {
    /** What runs a command where the disk can be seen. */
    under: ["nsenter", "-t", `${holder.pid}`, "--mount", ...(asUser ? ["--user", "--preserve-credentials"] : [])],
    fromOutside: `/proc/${holder.pid}/root${directory}`,
  };
}

export async function mountSmallDisk(directory: string, megabytes: number) {
  const disk = await mount(directory, ["-t", "tmpfs", "-o", `size=${megabytes}m`, "tmpfs"], true);
  const filler = join(disk.fromOutside, "filler");
  const fill = () =>
    expect(() => {
      for (;;) appendFileSync(filler, Buffer.alloc(2 ** 20));
    }).toThrow("ENOSPC");
  return { ...disk, fill, makeRoom: () => rmSync(filler) };
}

export const canCutPower = process.getuid?.() === 0 && existsSync("/dev/loop-control");

/** `EXT4_IOC_SHUTDOWN`, and its flag that drops the journal's open transaction along with all unwritten data. */
const shutDown = { request: 0x8004_587d, noLogFlush: 2 };

/** An ext4 disk that writes nothing for ten minutes unless it is asked to. */
export async function mountVolatileDisk(directory: string) {
  const image = `${directory}.image`;
  execFileSync("/usr/sbin/mkfs.ext4", ["-q", image, "1g"]);
  const source = ["-o", "loop,commit=600,noauto_da_alloc", image];
  const disk = await mount(directory, source, false);
  const inside = (...command: string[]) => execFileSync(disk.under[0] as string, [...disk.under.slice(1), ...command]);
  const ioctl = (await import("koffi")).default.load(null).func("int ioctl(int, unsigned long, uint32_t *)");
  return {
    ...disk,
    /** What was not flushed is lost, and every later call on the disk fails. */
    cutPower() {
      const fd = openSync(disk.fromOutside, "r");
      expect(ioctl(fd, shutDown.request, [shutDown.noLogFlush])).toBe(0);
      closeSync(fd);
    },
    /** Throws while a process still uses the disk. */
    restorePower() {
      inside("umount", directory);
      inside("mount", ...source, directory);
    },
  };
}
