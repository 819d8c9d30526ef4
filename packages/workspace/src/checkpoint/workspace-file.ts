import { dirname, join } from "node:path";
import { explain, readSettingsBytes } from "../disk/disk.ts";

export const workspaceFilePath = ".baton/workspace.yaml";

export interface WorkspaceFile {
  /** Globs, from the root, of ignored paths that follow all the same. */
  carry: string[];
  /** A command to run after a restore. */
  setup?: string;
}

/** With `within`, a link out of that directory is refused. */
export async function readWorkspaceFile(root: string, within?: string): Promise<WorkspaceFile> {
  const file = join(root, workspaceFilePath);
  let bytes: Uint8Array;
  try {
    bytes = readSettingsBytes(file, within);
  } catch (error) {
    throw explain(error, `Can't read ${file}`);
  }
  return bytes.length > 0 ? parseWorkspaceFile(file, bytes) : { carry: [] };
}

export async function parseWorkspaceFile(file: string, bytes: Uint8Array): Promise<WorkspaceFile> {
  const [{ readYaml }, { plainText }, { z }] = await Promise.all([
    import("@baton/config"),
    import("@baton/protocol/text"),
    import("zod"),
  ]);
  const glob = z
    .string("must be a path. Put it in quotes.")
    .refine((path) => !path.split("/").includes(".."), "must be inside the workspace.");
  const settings = {
    carry: z.array(glob, "must be a list of paths, such as [.env].").optional(),
    setup: z.string("must be one command, such as npm ci.").optional(),
  };
  const schema = z.strictObject(settings, {
    error: ({ code }) =>
      code === "unrecognized_keys" ? "is not a setting. Use carry or setup." : "must be a map with carry or setup.",
  });
  const { carry = [], setup } = readYaml(file, schema, plainText(bytes));
  return setup ? { carry, setup } : { carry };
}

export interface Carry {
  /** The path, or a directory above it, is listed. */
  covers(path: string): boolean;
  /** Something listed may lie inside this directory. */
  reaches(directory: string): boolean;
}

/** The settings themselves always follow, though many projects ignore all of `.baton/`. */
const ownSettings: Carry = {
  covers: (path) => path === workspaceFilePath,
  reaches: (directory) => directory === dirname(workspaceFilePath),
};

export async function compileCarry(globs: readonly string[]): Promise<Carry> {
  if (globs.length === 0) return ownSettings;
  const { Minimatch } = await import("minimatch");
  const matchers = [workspaceFilePath, ...globs]
    .map((glob) => glob.replace(/^\.?\/|\/$/g, ""))
    .flatMap((glob) => [glob, `${glob}/**`])
    .map((glob) => new Minimatch(glob, { dot: true, nonegate: true, nocomment: true }));
  return {
    covers: (path) => matchers.some((matcher) => matcher.match(path)),
    reaches: (directory) => matchers.some((matcher) => matcher.match(directory, true)),
  };
}
