import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { JudgedCall, Policy, RunOptions, ToolOutcome } from "@baton/protocol";
import { onTestFinished } from "vitest";
import { NodeTools, type NodeToolsOptions, type SessionToolbox } from "./node-tools.ts";

type Input = Record<string, unknown>;
type Files = Record<string, string | Buffer>;

export interface Fixture {
  /** Holds the workspace and Baton's home. */
  base: string;
  root: string;
  tools: NodeTools;
  toolbox: SessionToolbox;
  judge(name: string, input: Input, policy?: Partial<Policy>): Promise<JudgedCall>;
  /** Runs the call as if any approval had been given. */
  run(name: string, input: Input, options?: Partial<RunOptions & Policy>): Promise<ToolOutcome>;
}

export interface FixtureOptions extends Partial<NodeToolsOptions> {
  /** Like every path here, relative to the fixture's base. */
  root?: string;
  /** Relative to the workspace. */
  files?: Files;
  isGuest?: boolean;
}

/** A node with one open session in a temporary directory, all removed when the test ends. */
export async function fixture(options: FixtureOptions = {}): Promise<Fixture> {
  const base = realpathSync(mkdtempSync(join(tmpdir(), "baton-tools-")));
  const root = resolve(base, options.root ?? "my work");
  mkdirSync(root, { recursive: true });
  for (const [path, content] of Object.entries(options.files ?? {})) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  const batonHome = resolve(base, options.batonHome ?? "home");
  const tools = new NodeTools({ ...options, batonHome, roots: options.roots?.map((path) => join(base, path)) });
  onTestFinished(async () => {
    await tools.close();
    rmSync(base, { recursive: true, force: true });
  });
  const toolbox = await tools.open({ sessionId: "s1", root, isGuest: options.isGuest });
  const known = new Map<string, string>();
  const judge: Fixture["judge"] = (name, input, policy) =>
    toolbox.judge(name, input, { level: "ask", allow: [], ...policy }, known);
  const run: Fixture["run"] = async (name, input, given) => {
    const call = await judge(name, input, { level: "full", ...given });
    if (call.verdict === "invalid") return { status: "error", output: call.message };
    if (!("run" in call)) throw new Error(`${call.verdict}: ${call.message}`);
    const outcome = await call.run({ ...quietly(), ...given });
    if (outcome.file) known.set(outcome.file.path, outcome.file.version);
    return outcome;
  };
  return { base, root, tools, toolbox, judge, run };
}

export function quietly(): RunOptions {
  return { stop: new AbortController().signal, detach: new AbortController().signal, onOutput: (): void => {} };
}

/** A `sleep` command that no other test runs, and a count of the processes that are running it. */
export function sleeper(): { sleep: string; count(): number } {
  const sleep = `sleep 100.${randomInt(1e9)}`;
  const running = (): string[] => execFileSync("ps", ["-A", "-o", "args="], { encoding: "utf8" }).split("\n");
  return { sleep, count: (): number => running().filter((args) => args.trim() === sleep).length };
}

/** A PDF with one line of text on each page. */
export function pdfOf(pages: string[]): Buffer {
  const font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>";
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    `<< /Type /Pages /Count ${pages.length} /Kids [${pages.map((_, index) => `${3 + 2 * index} 0 R`).join(" ")}] >>`,
    ...pages.flatMap((text, index) => {
      const stream = `BT /F 12 Tf 20 700 Td (${text}) Tj ET`;
      return [
        `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources ${font} /Contents ${4 + 2 * index} 0 R >>`,
        `<< /Length ${stream.length} >>\nstream\n${stream}\nendstream`,
      ];
    }),
  ];
  let body = "%PDF-1.4\n";
  let table = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [index, object] of objects.entries()) {
    table += `${String(body.length).padStart(10, "0")} 00000 n \n`;
    body += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${body.length}\n%%EOF\n`;
  return Buffer.from(body + table + trailer);
}

/** Runs git with a name and an email, whatever the machine's config says. */
export function git(directory: string, ...args: string[]): string {
  const settings = ["user.name=a", "user.email=a@b.test", "commit.gpgsign=false", "protocol.file.allow=always"];
  const options = { cwd: directory, encoding: "utf8", stdio: "pipe" } as const;
  return execFileSync("git", [...settings.flatMap((each) => ["-c", each]), ...args], options);
}

/** One pixel. */
export const png = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
