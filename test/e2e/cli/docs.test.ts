import { execFile, execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { limits } from "@baton/protocol";
import { afterAll, beforeAll, expect, test } from "vitest";
import { batonPath, cleanEnv, projectRoot } from "../../support/baton.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { bash, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ localNode: true, nodes: { "build-1": [] } });
  const calls: Record<string, ReturnType<typeof bash | typeof write>> = {
    "How full is the disk?": bash("df ."),
    "Fix the failing test": bash("echo fixed >> test.txt"),
    "Publish the package": bash("echo $NPM_TOKEN"),
    "Write hello.txt": write("hello.txt", "hello"),
  };
  cluster.model.script = ({ prompt, round }) => (round === 0 && calls[prompt] ? { calls: [calls[prompt]] } : "Done.");
});
afterAll(() => cluster.stop());

const pages = [
  "README.md",
  ...readdirSync(join(projectRoot, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const textOf = (page: string) => readFileSync(join(projectRoot, page), "utf8");
const blocks = (page: string, language: string) =>
  [...textOf(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map(([, code]) => code).join("");

/** Runs a program in a project that has Baton installed. */
async function run(program: string, args: string[], project = cluster.directory()) {
  mkdirSync(join(project, "node_modules/.bin"), { recursive: true });
  symlinkSync(projectRoot, join(project, "node_modules/baton"));
  symlinkSync(batonPath, join(project, "node_modules/.bin/baton"));
  writeFileSync(join(project, ".gitignore"), "node_modules\n");
  const PATH = [join(project, "node_modules/.bin"), dirname(process.execPath), process.env.PATH].join(delimiter);
  const env = { ...cleanEnv(), PATH, BATON_HOME: cluster.homeOf("coordinator"), BATON_URL: cluster.url };
  return (await promisify(execFile)(program, args, { cwd: project, env })).stdout;
}

test("the guide's commands work as written", async () => {
  const project = cluster.directory();
  const origin = cluster.directory();
  writeFileSync(join(project, "package.json"), JSON.stringify({ scripts: { test: "grep fixed test.txt" } }));
  const setUp = `export NPM_TOKEN=not-a-real-token; git init -q --bare -b main ${origin}; git init -q -b main; git add -A
    git -c user.name=Test -c user.email=test@example.com commit -qm Start
    git remote add origin ${origin}; git push -q origin main\n`;
  const output = await run("bash", ["-ec", setUp + blocks("docs/guide.md", "sh")], project);
  expect(execFileSync("git", ["log", "--branches=baton", "-p"], { cwd: origin }).toString()).toContain("+fixed");
  expect(cluster.model.requests.at(-1)?.results).toEqual([expect.stringContaining("[secret NPM_TOKEN]")]);
  expect(output).toMatch(/☁ server.*⌂ local/s);
  expect(output).toContain("could continue on build-1");
  expect(readFileSync(join(project, "test.txt"), "utf8")).toBe("fixed\nfixed\n");
});

test("the API's examples work as written", async () => {
  expect(await run("bash", ["-ec", blocks("docs/api.md", "sh")])).toMatch(/"sessions":.*"type":"done"/s);
  expect(await run(process.execPath, ["--input-type=module", "-e", blocks("docs/api.md", "js")])).toMatch(
    /completed.*tokens.*hello\.txt/s,
  );
});

test("every command and flag that a page shows exists", async () => {
  const shown = new Map<string, Set<string>>();
  for (const page of pages) {
    // The flags after `service install up` are those of `up`.
    const text = `${blocks(page, "sh")}${blocks(page, "console")}`.replace(/service install (?=up|join)/g, "");
    const lines = text.matchAll(
      /(?:^|\$ |\(|=\S* )baton (channel add [a-z]+|(?:node|token|session|files|channel|service|model|schedule|trigger|notify) [a-z]+|[a-z-]+\b)([^\n|)#]*)/gm,
    );
    for (const [, typed = "", rest = ""] of lines) {
      // A service takes the flags of the command that it runs.
      const command = (typed === "service install" && /^ (?:--system )?(up|join) /.exec(rest)?.[1]) || typed;
      if (!command.startsWith("-"))
        shown.set(
          command,
          new Set([...(shown.get(command) ?? []), ...(rest.match(/(?<= )--(?!system)[a-z-]+/g) ?? [])]),
        );
    }
  }
  expect(shown.size).toBeGreaterThan(10);
  for (const [command, flags] of shown) {
    const { stdout } = await cluster.baton([...command.split(" "), "--help"]);
    for (const expected of [`Usage: baton ${command}`, ...flags]) expect(stdout).toContain(expected);
  }
});

/** As GitHub makes them from the headings. */
const anchorsOf = (page: string) =>
  [...textOf(page).matchAll(/^#+ (.*)/gm)].map(([, title = ""]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test.each([...pages, "CHANGELOG.md"])("the links of %s lead somewhere", (page) => {
  const links = [...textOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)];
  const broken = links.filter(([, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(projectRoot, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("the page of limits gives the real ones", () => {
  const rows = [...textOf("docs/limits.md").matchAll(/\| ([\d,]+)(?: (KiB|MiB))? +\| `(\w+)`/g)];
  const stated = rows.map(([, digits = "", unit, name]) => [
    name,
    Number(digits.replaceAll(",", "")) * (unit === "MiB" ? 2 ** 20 : unit ? 1024 : 1),
  ]);
  expect(stated.length).toBeGreaterThan(20);
  expect(limits).toMatchObject(Object.fromEntries(stated));
});
