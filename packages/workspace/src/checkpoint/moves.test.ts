import { execSync } from "node:child_process";
import { expect, test } from "vitest";
import { contents, directory, git, repository, travel, workedOn, write } from "../../test/support.ts";

const sh = (command: string) => (cwd: string) => execSync(command, { cwd, stdio: "pipe" });
const rules = { ".gitignore": "*.log\nbuild/\n.env\n" };
const files = { a: "1", "data/deep/b": "2" };
const leftAway = "mkdir -p build/old; echo secret | tee build/old/key data/key.log";

test.each([
  ["mv a a.log; printf 1 >> a.log", { "a.log": "11", "data/deep/b": "2" }],
  ["mv a build/old/a", { "build/old/a": "1", "data/deep/b": "2" }],
  ["mv data build; echo 3 > c; mv c build/data/deep/b", { a: "1", "build/data/deep/b": "3\n" }],
  ["mv data build/was; mkdir data", { a: "1", "build/was/deep/b": "2", "data/": "" }],
  ["echo '*' > data/.gitignore; mv data venv", { a: "1", "venv/deep/b": "2" }],
  // The new file is likely to get the number of the deleted one's inode.
  ["rm a; printf 1 > .env", { "data/deep/b": "2" }],
])("after `%s`, what was following arrives, and nothing that was ignored does", async (command, expected) => {
  for (const root of [directory(rules), repository(rules)]) {
    write(root, files);
    const { session, more } = await workedOn(root, sh(`${leftAway}; ${command}`));
    await more(() => {});
    await session.pullAgain(root);
    expect(contents(root)).toEqual({ ...rules, ...expected });
  }
});

test("a move is found in a workspace that is large enough to be watched", async () => {
  const many = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`many/${index}`, ""]));
  const { session, away, tracker } = await travel(directory({ ...rules, ...files, ...many }));
  for (const command of [leftAway, "true", "mv a build/old/a"]) {
    sh(command)(away);
    await session.commit(tracker, "command");
  }
  expect(session.paths().filter((path) => path.startsWith("build/old/"))).toEqual(["build/old/a"]);
});

test("a nested repository that is moved into an ignored directory keeps its history", async () => {
  const root = directory({ ...rules, "lib/a": "1" });
  sh("git init -q && git add . && git commit -qm first")(`${root}/lib`);
  const { session } = await workedOn(root, sh("mkdir build; mv lib build"));
  await session.pullAgain(root);
  expect(git(`${root}/build/lib`, "log", "--format=%s")).toBe("first");
  expect(git(`${root}/build/lib`, "status", "--short")).toBe("");
});
