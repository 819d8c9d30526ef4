import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { permissionLevels } from "@baton/protocol";
import { describe, expect, test } from "vitest";
import { fixture, git, quietly } from "../testing.ts";

const write = (path: string) => ({ path, content: "x" });

test.each([
  ["read_file", { path: "a" }, "allow allow allow allow allow"],
  ["search_files", { pattern: "a" }, "allow allow allow allow allow"],
  ["process", {}, "allow allow allow allow allow"],
  ["read_file", { path: ".git/config" }, "allow allow allow allow allow"],
  ["write_file", write("a"), "deny ask allow allow allow"],
  ["write_file", write(".gitignore"), "deny ask allow allow allow"],
  ["write_file", write(".git/hooks/pre-commit"), "deny ask ask ask allow"],
  ["write_file", write("sub/.GIT/config"), "deny ask ask ask allow"],
  ["write_file", write(".baton/workspace.yaml"), "deny ask ask ask allow"],
  ["write_file", write("../a"), "deny ask ask ask allow"],
  ["read_file", { path: "../my work 2/a" }, "deny ask ask ask allow"],
  ["list_directory", { path: ".." }, "deny ask ask ask allow"],
  ["glob_files", { pattern: "../**" }, "deny ask ask ask allow"],
  ["web_fetch", { url: "https://site.test/" }, "deny ask ask ask allow"],
])("%s %j at each level: %s", async (name, input, expected) => {
  const { judge } = await fixture();
  const calls = await Promise.all(permissionLevels.map((level) => judge(name, input, { level })));
  expect(calls.map(({ verdict }) => verdict).join(" ")).toBe(expected);
});

test("an approval shows the change", async () => {
  const { judge } = await fixture();
  expect(await judge("edit_file", { path: "a", old_text: "x\ny\n", new_text: "z" })).toMatchObject({
    summary: "Edit a\n-x\n-y\n+z",
  });
  const long = await judge("write_file", { path: "a", content: "x".repeat(9000) });
  expect(long).toMatchObject({ summary: expect.stringMatching(/^Write a \(9000 bytes\)\n\+x{4096}\n.*Cut after/) });
});

test("read-only denies whatever the rules say", async () => {
  const { judge } = await fixture();
  expect((await judge("bash", { command: "ls" }, { level: "read-only", allow: ["bash", "*"] })).verdict).toBe("deny");
});

describe("command rules", () => {
  const allow = ["bash(git log*)", "bash(wc *)", "bash(cd *)", "write_file(out/**)", "bash(make a > b)"];
  test.each([
    "git log",
    "git   log --format='%h; $(x)' -- *.ts",
    "git log | wc -l && (git log -1; wc)",
    'git log "$(git log -1)" $HOME',
    "git log 2>&1 >/dev/null",
    "git log > 'out/my log'",
    "wc < notes.txt",
    "wc <<'E'\n$(touch x)\nE",
    "git log # ; touch x",
    "make a > b",
  ])("allows %j", async (command) => {
    const { judge } = await fixture();
    expect((await judge("bash", { command }, { allow })).verdict).toBe("allow");
  });

  test.each([
    ...["&&", "||", ";", "|", "&", "\n"].map((operator) => `git log ${operator} touch x`),
    ...["$(touch x)", "`touch x`", '"$(touch x)"', "<(touch x)", "`wc \\`touch x\\``", "{a,$(touch x)}"].map(
      (word) => `git log ${word}`,
    ),
    ...["> x", ">> x", "&> x", ">& x", "<> x", "> out/../x", "> out/$X", "> ~/out/x", "< ../x"].map(
      (to) => `git log ${to}`,
    ),
    ...["{X:=a}", "{X@P}", "{!X}", "{X[Y]}", "((X))", "[X]"].map((expansion) => `git log $${expansion}`),
    "wc <<E\n$(touch x)\nE",
    "wc <<< $(touch x)",
    "{ git log; } > x",
    "> x",
    "cd .. && git log > out/x",
    "PAGER=evil git log",
    "PATH=.; git log",
    "for PATH in .; do git log; done",
    "git() { wc; }; git log",
    "git log {PATH}>/dev/null",
    "git log 'unclosed",
    "git log $(wc",
    "git log $'\\''; touch x #'",
    "git log a#; touch x",
    "wcx",
    `git log ${"$(wc ".repeat(5000)}touch x${")".repeat(5000)}`,
  ])("asks for case %#", async (command) => {
    const { judge } = await fixture();
    expect(await judge("bash", { command }, { allow, level: "edit" })).toMatchObject({
      verdict: "ask",
      summary: command,
    });
  });

  test.each([
    ["git log -3", ["bash_in_workspace(git log *)"]],
    [
      "npm run build -- -w && rm -r dist > logs/rm",
      ["bash_in_workspace(npm run build *)", "bash_in_workspace(rm -r dist)", "write_file(logs/**)"],
    ],
    ["python3 -c 'print(1)'", ["bash_in_workspace(python3 -c 'print(1)')"]],
    ["go test -exec run", ["bash_in_workspace(go test -exec run)"]],
    [
      "curl http://localhost:3000/a | sort",
      ["bash_in_workspace(curl http://localhost:3000/a)", "bash_in_workspace(sort)"],
    ],
    ["cat /etc/hosts", []],
    ["ls > /tmp/list", []],
    ["python3 <<E\nprint(1)\nE", []],
    ["rm *.o", []],
    ["for a in b; do ls; done", []],
  ])("for %j suggests %j", async (command, rules) => {
    const { judge } = await fixture();
    expect(await judge("bash", { command })).toMatchObject({ verdict: "ask", rules });
    expect((await judge("bash", { command }, { allow: rules })).verdict).toBe(rules.length > 0 ? "allow" : "ask");
  });
});

describe("the rules that approvals add", () => {
  const approved = [
    ...["head README", "ls", "wc README", "grep a README", "echo a", "cd src", "cat", "cat note", "sort", "sh"],
    ...["xargs cat", "git diff", "git commit -m a", "npm test", "pytest", "go test"],
  ];
  async function verdictsOn(commands: string[], options: Parameters<typeof fixture>[0] = {}) {
    const files = { README: "", "src/a.ts": "", "links/plain": "", "flags/-R": "", "../secret": "" };
    const bare = { "bare/HEAD": "", "bare/objects/a": "", "bare/refs/a": "" };
    const { judge, root, base } = await fixture({ ...options, files: { ...files, ...bare } });
    const calls = await Promise.all(approved.map((command) => judge("bash", { command })));
    const allow = calls.flatMap((call) => ("rules" in call ? call.rules : []));
    expect(allow).toHaveLength(approved.length);
    for (const name of ["note", "links/out", "src/up"]) symlinkSync(base, join(root, name));
    symlinkSync("src", join(root, "inner"));
    if (options.root === "repository/sub") git(join(root, ".."), "init");
    const judged = await Promise.all(commands.map((command) => judge("bash", { command }, { allow })));
    return (verdict: string) => commands.filter((_, index) => judged[index]?.verdict === verdict);
  }

  test("cover ordinary work in the workspace", async () => {
    const commands = [
      ...["head -n 20 src/a.ts 'a b'", "head inner/a.ts src/../README", "head src/*.ts | sort", "ls -la . .git"],
      ...["cd src && wc -l a.ts 2>/dev/null", "grep -rn '/api/users' src --include='*.ts'", "echo /etc ~"],
      ...["git diff HEAD~1..HEAD -- src", "git commit -am 'Serve /api'", "npm test -- --run src/a.ts 2>&1 | head -5"],
      ...["pytest -xq tests/a.py::b -k 'a or b'", "go test -run TestA ./...", "wc < README"],
      "git commit -m \"$(cat <<'EOF'\nServe /api\n\nIt's $done.\nEOF\n)\"",
    ];
    expect((await verdictsOn(commands))("ask")).toEqual([]);
  });

  test("never reach outside it", async () => {
    const paths = ["~/.baton/token", "~root/a", "/proc/$PPID/environ", "/proc/self/cwd/a", "../secret", "$HOME/a"];
    const hidden = ["src/../../secret", "'..'/secret", "\\/etc/hosts", "$'\\x2fetc'", "{a,..}/secret", "$(echo ..)/a"];
    const linked = ["note/secret", "links/*", "links/*/secret", "links/[o]ut", "link?/ou?", ".*/secret", "/e*/hosts"];
    const commands = [
      ...[...paths, ...hidden, ...linked].map((path) => `head ${path}`),
      ...["--file=/x", "-f/x", "-ifnote", "-f /x a", "-e a /x", "a /x", "/x -e a", "-R a"].map(
        (rest) => `grep ${rest}`,
      ),
      ...["cd ..", "cd", "cd -", "cd /", "cd note", "cd src/up/..", "cd $X"].map((cd) => `${cd}; head secret`),
      ...["cd src; head up/secret", "while cd src; do ls; done", "cd flags && grep a *", "cd bare && git diff"],
      ...["ls -RL", "ls ..", "wc --files0-from=README", "wc < ../secret", "echo /*", "echo $TOKEN", "cat note"],
      ...[
        "echo /x | xargs cat",
        "echo id | sh",
        "echo id | (sh)",
        "sh <<< id",
        "{ sh; } < README",
        "cat <<E | sh\nid\nE",
      ],
      ...[
        "git diff --no-index /x a",
        "git diff --output=a",
        "git diff -O/x",
        "git commit -F /x",
        "git commit -m a -F/x",
      ],
      ...["npm test --prefix ..", "npm test --script-shell=a", "pytest -p a", "pytest @a", "go test -exec 'cat a'"],
    ];
    expect((await verdictsOn(commands))("allow")).toEqual([]);
  });

  test("don't walk a workspace that holds Baton's home", async () => {
    const { judge } = await fixture({ root: "user", batonHome: "user/home", files: { "home/token": "" } });
    const commands = ["grep -r a", "ls -R", "git diff", "head home/token", "head h*/*", "head README"];
    const calls = await Promise.all(
      commands.map((command) => judge("bash", { command }, { allow: ["bash_in_workspace"] })),
    );
    expect(calls.map(({ verdict }) => verdict).join()).toBe("ask,ask,ask,ask,ask,allow");
  });

  test("don't open the rest of a repository that holds the workspace", async () => {
    const verdicts = await verdictsOn(["git diff HEAD:secret", "git diff --cached"], { root: "repository/sub" });
    expect(verdicts("allow")).toEqual([]);
  });

  test("leave a rule that was written by hand as wide as it says", async () => {
    const { judge } = await fixture();
    const allow = ["bash(head *)", "bash(cd *)", "bash_in_workspace(wc *)"];
    expect((await judge("bash", { command: "head /etc/hosts $HOME" }, { allow })).verdict).toBe("allow");
    expect((await judge("bash", { command: "cd / && wc etc/hosts" }, { allow })).verdict).toBe("ask");
  });
});

test("at edit, a write asks wherever git would run it", async () => {
  const files = { "hooks/a": "", "tools/check": "", ".husky/_/a": "" };
  const { judge, root } = await fixture({ files });
  git(root, "init", "--template=");
  symlinkSync("../hooks", join(root, ".git/hooks"));
  symlinkSync("../tools/check", join(root, "hooks/pre-push"));
  git(root, "config", "core.hooksPath", ".husky/_");
  git(root, "config", "include.path", "../shared.config");
  git(root, "init", "--separate-git-dir", "store", "other");
  symlinkSync("tools", join(root, ".baton"));
  const verdictOn = async (path: string, allow = ["edit_file(**)", "edit_file(tools/**)"]) =>
    (await judge("edit_file", { path, old_text: "a", new_text: "b" }, { level: "edit", allow })).verdict;
  for (const path of [
    ...[".git/hooks/pre-commit", "hooks/pre-commit", "tools/check", ".husky/_/pre-commit", ".husky/pre-commit"],
    ...["shared.config", "store/config", "tools/workspace.yaml"],
  ]) {
    expect([path, await verdictOn(path)]).toEqual([path, "ask"]);
  }
  expect([await verdictOn("tools/other", []), await verdictOn(".husky/a", ["edit_file(.husky/**)"])]).toEqual([
    "allow",
    "allow",
  ]);
});

describe("path and host rules", () => {
  test.each([
    ["write_file(src/**)", "src/a/.b", "allow"],
    ["write_file(src/**)", "src/../a", "ask"],
    ["edit_file(src/**)", "src/a", "ask"],
    ["write_file(**)", "../a", "ask"],
    ["write_file(**)", ".git/config", "ask"],
    ["write_file(.git/hooks/*)", ".git/hooks/a", "allow"],
    ["write_file(/**)", "../a", "allow"],
    ["write_file(/**)", "../home/config.yaml", "ask"],
  ])("%s on %s: %s", async (rule, path, verdict) => {
    const { judge } = await fixture();
    expect((await judge("write_file", write(path), { allow: [rule] })).verdict).toBe(verdict);
  });

  test.each(["a b", "app/[id]/(x)/a", "../a"])("the rule suggested for %s covers it, and not the top", async (path) => {
    const { judge } = await fixture();
    const call = await judge("write_file", write(path));
    const allow = "rules" in call ? call.rules : [];
    expect((await judge("write_file", write(path), { allow })).verdict).toBe("allow");
    expect((await judge("write_file", write("other"), { allow })).verdict).toBe("ask");
  });

  test.each([
    ["https://DOCS.site.test:8443/a", "allow"],
    ["https://docs.site.test.evil.test/", "ask"],
    ["https://evil.test/docs.site.test", "ask"],
  ])("web_fetch(*.site.test) on %s: %s", async (url, verdict) => {
    const { judge } = await fixture();
    expect((await judge("web_fetch", { url }, { allow: ["web_fetch(*.site.test)"] })).verdict).toBe(verdict);
  });
});

describe("paths", () => {
  test("are judged where they lead", async () => {
    const { judge, root, base } = await fixture({ files: { "src/a": "" } });
    mkdirSync(join(base, "other"));
    const links = { out: "../other", dangling: join(base, "new"), inner: "src", loop: "loop" };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, name));
    const judged = (path: string) => judge("write_file", write(path), { level: "edit" });
    for (const path of ["out/a", "out/../a", "dangling", "missing/../out/a"]) {
      expect(await judged(path)).toMatchObject({ verdict: "ask", summary: expect.not.stringContaining(root) });
    }
    expect(await judged("inner/a")).toMatchObject({ verdict: "allow", summary: "Write src/a (1 byte)" });
    expect((await judged("loop")).verdict).toBe("invalid");
  });

  test("a link made after the judgement is not followed", async () => {
    const { judge, root, base } = await fixture();
    const call = await judge("write_file", write("d/a"), { level: "edit" });
    symlinkSync(base, join(root, "d"));
    expect("run" in call && (await call.run(quietly())).status).toBe("error");
    expect(existsSync(join(base, "a"))).toBe(false);
  });

  test("Baton's home is outside a workspace that holds it", async () => {
    const files = { "x/[b] home/token": "needle", "x/plain": "needle" };
    const { judge, run } = await fixture({ root: "user", batonHome: "user/x/[b] home", files });
    expect(await judge("read_file", { path: "x/[b] home/token" })).toMatchObject({ verdict: "ask", rules: [] });
    expect((await judge("search_files", { pattern: "n", path: "x/[b] home" })).verdict).toBe("ask");
    for (const input of [{}, { path: "x" }, { glob: "**" }]) {
      expect((await run("search_files", { pattern: "needle", ...input })).output).toBe("x/plain:1:needle");
    }
    expect((await run("glob_files", { pattern: "**" })).output).toBe("x/plain");
  });

  test("a workspace that Baton owns is open whatever the roots, and its neighbours are not", async () => {
    const { judge, run } = await fixture({ root: "home/workspaces/s1", roots: ["elsewhere"], files: { a: "needle" } });
    expect((await run("search_files", { pattern: "needle" }, { level: "read-only" })).output).toBe("a:1:needle");
    expect((await judge("read_file", { path: "../s2/a" }, { level: "full" })).verdict).toBe("deny");
  });
});

describe("a node's limits", () => {
  test("nothing leaves its roots", async () => {
    const { judge, tools, base, root } = await fixture({ root: "allowed/w", roots: ["allowed"] });
    const policy = { level: "full", allow: ["*"] } as const;
    expect((await judge("read_file", { path: "../a" }, policy)).verdict).toBe("allow");
    expect((await judge("read_file", { path: "../../a" }, policy)).verdict).toBe("deny");
    symlinkSync(base, join(root, "link"));
    writeFileSync(join(root, "file"), "");
    const open = (name: string) => tools.open({ sessionId: "s", root: join(root, name) });
    await expect(open("link")).rejects.toMatchObject({ code: "forbidden" });
    await expect(open("gone")).rejects.toMatchObject({ code: "not_found" });
    await expect(open("file")).rejects.toMatchObject({ code: "not_found" });
  });

  test("neither a level nor a rule lifts its cap", async () => {
    const { judge } = await fixture({ maxPermissions: "edit" });
    expect(await judge("bash", { command: "ls" }, { level: "full", allow: ["bash"] })).toMatchObject({
      verdict: "ask",
      rules: [],
    });
    expect((await judge("write_file", write("a"), { level: "ask", allow: ["write_file"] })).verdict).toBe("allow");
  });
});
