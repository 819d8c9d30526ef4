import { renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { directory, git, repository, Session, write } from "../../test/support.ts";
import { Tracker, type TrackerOptions } from "./tracker.ts";

async function pathsHeld(root: string, options: Partial<TrackerOptions>) {
  const tracker = new Tracker({ ...new Session().options, root, ...options });
  await tracker.checkpoint();
  return [...tracker.tree.keys()].join("\n");
}

describe.runIf(process.platform === "linux")("a sealed workspace", () => {
  test("takes no objects from a repository that it borrows from or points to", async () => {
    const [other, root] = [repository({ plan: "theirs" }), directory()];
    git(root, "clone", "--quiet", "--shared", other, "borrows");
    git(root, "clone", "--quiet", "--no-local", `--separate-git-dir=${join(directory(), "apart")}`, other, "points");
    const packs = /^\w+(?=\/\.git\/objects\/pack\/.*\.pack$)/gm;
    expect((await pathsHeld(root, {})).match(packs)?.sort()).toEqual(["borrows", "points"]);
    expect((await pathsHeld(root, { isSealed: true })).match(packs)).toBeNull();
  });

  test("reads no settings through a link that leaves it", async () => {
    const root = directory({ ".baton": `-> ${directory({ "workspace.yaml": "theirs: 1" })}` });
    await expect(pathsHeld(root, {})).rejects.toThrow("theirs");
    await expect(pathsHeld(root, { isSealed: true })).rejects.toThrow("led out of the workspace");
  });

  test("reads settings that were saved as UTF-16", async () => {
    const root = directory({ ".gitignore": ".env", ".env": "", ".baton/workspace.yaml": "" });
    writeFileSync(join(root, ".baton/workspace.yaml"), "\ufeffcarry:\r\n  - .env\r\n", "utf16le");
    expect(await pathsHeld(root, { isSealed: true })).toContain(".env");
  });

  test.each([1, 40])("reads none of %i files whose directory became a link after it was listed", async (count) => {
    const files = (text: string) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`a/${at}`, text]));
    const [other, root] = [directory(files("theirs")), directory(files("mine.."))];
    write(root, { ".gitignore": "last", "z/last": "" });
    const swap = () => {
      renameSync(join(root, "a"), join(root, "was"));
      symlinkSync(join(other, "a"), join(root, "a"));
    };
    await expect(pathsHeld(root, { isSealed: true, onSkipped: swap })).rejects.toThrow("led out of the workspace");
  });
});
