import { join } from "node:path";
import { BatonError, messageOf } from "@baton/protocol";
import { explain, readSettings } from "./disk.ts";

export const workspaceFilePath = ".baton/workspace.yaml";

export interface WorkspaceFile {
  /** Globs, from the root, of ignored paths that follow all the same. */
  carry: string[];
  /** A command to run after a restore. */
  setup?: string;
}

export async function readWorkspaceFile(root: string): Promise<WorkspaceFile> {
  try {
    return await parseWorkspaceFile(readSettings(join(root, workspaceFilePath)));
  } catch (error) {
    throw explain(error, `Can't read ${workspaceFilePath}`);
  }
}

export async function parseWorkspaceFile(text: string): Promise<WorkspaceFile> {
  if (text.trim() === "") return { carry: [] };
  const [{ parse }, { z }] = await Promise.all([import("yaml"), import("zod")]);
  const path = z
    .string("must be a path in quotes")
    .refine((glob) => !glob.split("/").includes(".."), "must be inside the workspace");
  const schema = z.strictObject(
    {
      carry: z.array(path, "must be a list of paths, such as [.env]").nullish(),
      setup: z.string("must be one command, such as npm ci").nullish(),
    },
    "the only settings are carry and setup",
  );
  let document: unknown;
  try {
    document = parse(text, { logLevel: "error" });
  } catch (error) {
    throw new BatonError("invalid", `${workspaceFilePath} is not valid YAML: ${messageOf(error)}`, { cause: error });
  }
  const { data, error } = schema.safeParse(document ?? {});
  if (error) {
    const faults = error.issues.map((issue) => {
      const where = issue.code === "unrecognized_keys" ? `found ${issue.keys.join(", ")}, but` : issue.path.join(".");
      return `${where} ${issue.message}`.trim();
    });
    throw new BatonError("invalid", `${workspaceFilePath}: ${faults.join("; ")}.`);
  }
  return { carry: data.carry ?? [], ...(data.setup ? { setup: data.setup } : {}) };
}

export interface Carry {
  /** The path, or a directory above it, is listed. */
  covers(path: string): boolean;
  /** Something listed may lie inside this directory. */
  reaches(directory: string): boolean;
}

export async function compileCarry(globs: readonly string[]): Promise<Carry> {
  if (globs.length === 0) return { covers: () => false, reaches: () => false };
  const { Minimatch } = await import("minimatch");
  const matchers = globs
    .map((glob) => glob.replace(/^\.?\/|\/$/g, ""))
    .flatMap((glob) => [glob, `${glob}/**`])
    .map((glob) => new Minimatch(glob, { dot: true, nonegate: true, nocomment: true }));
  return {
    covers: (path) => matchers.some((matcher) => matcher.match(path)),
    reaches: (directory) => matchers.some((matcher) => matcher.match(directory, true)),
  };
}
