import { statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, extname, join } from "node:path";
import { isWithin } from "../files/paths.ts";
import { isInWorkspace, type ResolvedPath, type SessionPaths } from "../files/session-paths.ts";
import { describeRepository } from "../git/status.ts";
import { decide, type PermissionContext } from "../permissions/decide.ts";
import { Instructions } from "./instructions.ts";
import { type MayRead, type Problem, Reader } from "./reader.ts";
import { Skills, skillDirectories } from "./skills.ts";

export interface Knowledge {
  /** The project's instructions and the list of skills. The same files give the same text on every node. */
  text: string;
  /** The user's own instructions. Undefined on a machine that is not the user's. */
  user?: string;
  /** The branch and a short status. Empty outside a repository. */
  repository: string;
  problems: Problem[];
}

/** What read_file may read unasked, but never a key: a repository can name any path, and no model or person chose it. */
function unaskedReads(permissions: PermissionContext): MayRead {
  return async (target) =>
    target.zone !== "secret" && (await decide("read_file", { kind: "read", target }, permissions)).verdict === "allow";
}

/** The directories above the workspace whose instructions count, outermost first. */
function parentsOf(paths: SessionPaths, isUsersMachine: boolean): string[] {
  // Anyone can leave a file in a directory such as /tmp.
  const isShared = (directory: string): boolean => (statSync(directory).mode & 0o002) !== 0;
  const parents = paths.upFrom(paths.root).slice(1);
  // The home's `.claude/CLAUDE.md` is the user's own file, and only for the user's own sessions.
  return parents
    .filter((each) => (isUsersMachine || each !== homedir()) && paths.node.isInRoots(each) && !isShared(each))
    .reverse();
}

/** Where Baton and other agents keep a user's own instructions and skills. */
function userDirectories({ node }: SessionPaths): { directory: string; file: string }[] {
  const { CLAUDE_CONFIG_DIR, CODEX_HOME } = process.env;
  const others = [
    { directory: join(homedir(), ".agents"), file: "AGENTS.md" },
    { directory: CLAUDE_CONFIG_DIR || join(homedir(), ".claude"), file: "CLAUDE.md" },
    { directory: CODEX_HOME || join(homedir(), ".codex"), file: "AGENTS.md" },
  ];
  return [{ directory: node.home, file: "AGENTS.md" }, ...others.filter(({ directory }) => node.isInRoots(directory))];
}

async function userInstructions(reader: Reader): Promise<string> {
  const instructions = new Instructions(reader);
  // The user wrote these files, so they may import any text that is not a key.
  const mayRead: MayRead = async ({ zone, path }) =>
    (zone !== "secret" && zone !== "forbidden") || extname(path) === ".md";
  for (const { directory, file } of userDirectories(reader.paths)) {
    await instructions.addFile(join(directory, file), "The user's own instructions", mayRead, mayRead);
  }
  return instructions.sections.join("\n\n");
}

/** Also lets the session read each skill's folder, so that using one needs no approval. */
async function addUserSkills(skills: Skills, paths: SessionPaths): Promise<void> {
  for (const { directory } of userDirectories(paths)) {
    const own = paths.locate(join(directory, "skills")).path;
    const mayRead: MayRead = async ({ zone, path }) =>
      isWithin(own, path) || (zone !== "secret" && zone !== "forbidden");
    const folders = (await skills.addDirectory(join(directory, "skills"), mayRead)).map(({ path }) => dirname(path));
    paths.readableDirectories.push(...folders.filter((folder) => paths.secretsUnder(folder).length === 0));
  }
}

/** What the model is told as a turn begins. `isUsersMachine` adds the instructions and skills in the user's home. */
export async function loadKnowledge(permissions: PermissionContext, isUsersMachine: boolean): Promise<Knowledge> {
  const { paths } = permissions;
  const repository = describeRepository(paths);
  const reader = new Reader(paths);
  const user = isUsersMachine ? await userInstructions(reader) : undefined;

  const mayRead = unaskedReads(permissions);
  const instructions = new Instructions(reader);
  for (const parent of parentsOf(paths, isUsersMachine)) {
    const isOwnFile: MayRead = async (target) =>
      (target.zone === "outside" && isWithin(parent, target.path) && extname(target.path) === ".md") || mayRead(target);
    await instructions.addDirectory(parent, "Instructions of a parent directory", isOwnFile, mayRead);
  }
  await instructions.addDirectory(paths.root, "Project instructions", mayRead);

  const skills = new Skills(reader);
  for (const directory of skillDirectories) await skills.addDirectory(join(paths.root, directory), mayRead);
  if (isUsersMachine) await addUserSkills(skills, paths);

  const sections = [...instructions.sections, skills.render(), ...reader.problems.map(({ message }) => message)];
  return { text: sections.filter(Boolean).join("\n\n"), user, repository: await repository, problems: reader.problems };
}

/** The instructions of each directory between the root and `target`, outermost first. */
export async function directoryInstructions(target: ResolvedPath, permissions: PermissionContext): Promise<string[]> {
  const { paths } = permissions;
  if (!isInWorkspace(target)) return [];
  const below = paths.upFrom(target.path).filter((path) => path !== paths.root && isWithin(paths.root, path));
  const texts: string[] = [];
  for (const directory of below.reverse()) {
    const shown = paths.show(directory);
    // A dependency's instructions are for its own developers, and the root's `.claude` has been read.
    if (/(^|\/)(node_modules|\.git|\.claude)$/.test(shown)) break;
    if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory()) break;
    const reader = new Reader(paths);
    const instructions = new Instructions(reader);
    await instructions.addDirectory(directory, `Instructions for the files in ${shown}/`, unaskedReads(permissions));
    texts.push([...instructions.sections, ...reader.problems.map(({ message }) => message)].join("\n\n"));
  }
  return texts.filter(Boolean);
}
