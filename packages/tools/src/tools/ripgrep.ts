import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { relative } from "node:path";
import { limits } from "@baton/protocol";
import pLimit from "p-limit";
import type { SessionPaths } from "../files/session-paths.ts";
import { helperCommand } from "../isolation/guest.ts";
import { firstBytes } from "../text.ts";

const limitSearches = pLimit(limits.maxConcurrentSearches);
const maxStderrBytes = 2000;

export interface Search {
  paths: SessionPaths;
  directory: string;
  /** The arguments of each ripgrep in a pipeline. */
  stages: string[][];
  separator: string;
  /** Returns false to end the search. */
  onItem(item: string): boolean;
}

/** Arguments for a walk that takes hidden files, but not what git ignores, nor any secret. They must follow other globs. */
export function walkArguments(paths: SessionPaths, directory: string): string[] {
  const literal = (path: string): string => path.replace(/[\\*?[\]{}! ]/g, "\\$&");
  const secrets = paths.secretsUnder(directory).map((secret) => `--glob=!/${literal(relative(directory, secret))}`);
  return ["--hidden", "--no-require-git", "--no-messages", "--glob=!.git", ...secrets];
}

/** Walking and matching happen in other processes, so no tree and no pattern can hold up the event loop. */
export function ripgrep({ paths, directory, stages, separator, onItem }: Search): Promise<void> {
  return limitSearches(async () => {
    const { rgPath } = await import("@vscode/ripgrep");
    const [program, ...prefix] = helperCommand(paths, directory, rgPath);
    const children: ChildProcessWithoutNullStreams[] = [];
    let stderr = "";
    let isFull = false;
    let isLate = false;
    let partial = "";
    const kill = (): void => {
      for (const child of children) child.kill("SIGKILL");
    };
    for (const args of stages) {
      const source = children.at(-1)?.stdout;
      const child = spawn(program, [...prefix, "--no-config", ...args], { cwd: directory });
      child.stderr.on("data", (chunk) => {
        stderr = firstBytes(stderr + chunk, maxStderrBytes);
      });
      // A stage that ends early closes its input. The one before it has no reader left.
      child.stdin.on("error", () => source?.destroy()).on("close", () => source?.destroy());
      source?.pipe(child.stdin);
      children.push(child);
    }
    const output = children.at(-1)?.stdout.setEncoding("utf8");
    output?.on("data", (chunk: string) => {
      if (isFull) return;
      const items = (partial + chunk).split(separator);
      partial = items.pop() ?? "";
      isFull = !items.every(onItem);
      if (isFull) kill();
    });
    const timer = setTimeout(() => {
      isLate = true;
      kill();
    }, limits.toolTimeoutMs);
    try {
      const ends = await Promise.all(children.map((child) => once(child, "close")));
      if (isLate) throw new Error(`The search took over ${limits.toolTimeoutMs / 1000} s. Search a smaller directory.`);
      // Unreadable files also give status 2, but silently.
      const isRefused = ends.some(([status]) => status === 2) && stderr !== "";
      if (isRefused) throw new Error(stderr.replace(/^rg: /, "").trim());
    } finally {
      clearTimeout(timer);
      kill();
    }
  });
}
