import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Terminal, type TerminalOptions } from "../../support/clients/terminal.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { bash, gate, read, runTurn, untilExists, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster.stop());

async function chat(args: string[] = [], options: Partial<TerminalOptions> = {}, ready = "⌂ local") {
  const terminal = await Terminal.open(args, { home: cluster.homeOf("local"), cwd: cluster.directory(), ...options });
  onTestFinished(() => terminal.close());
  await terminal.shows(ready);
  return terminal;
}

const full = ["--permissions", "full"];
const count = (text: string, part: string) => text.split(part).length - 1;
const sessionCount = async () => (await cluster.client.api.sessions.list({})).sessions.length;
const lastPrompt = () => cluster.model.requests.at(-1)?.prompt;

test("a turn shows its thinking, tasks, calls, live output and diff, and prints each once", async () => {
  const flag = join(cluster.directory(), "flag");
  const tasks = [{ text: "Fix the sum", status: "in_progress" }];
  const edit = { name: "edit_file", input: { path: "a.txt", old_text: "old", new_text: "new" } };
  cluster.model.script = steps(
    { thinking: "Where to begin?", calls: [{ name: "update_tasks", input: { tasks } }, write("a.txt", "old\n"), edit] },
    { calls: [read("missing"), bash(`seq 101 120; ${untilExists(flag)}`)] },
    "It is **fixed**.\n\n```js\nconst sum = 1;\n```",
  );
  const before = await sessionCount();
  const terminal = await chat(full);
  await terminal.enter("/help");
  await terminal.shows("Ctrl+O");
  expect(await sessionCount()).toBe(before);

  await terminal.enter("repară suma");
  await terminal.shows(/ 120\n +started\n[\s\S]*▸ Fix the sum/);
  writeFileSync(flag, "");
  await terminal.shows("330 tokens");
  await terminal.hides("Working");
  const all = await terminal.all();
  const parts = ["$ baton", "› repară suma", "∴ Where to begin?", "✓ Edit a.txt · +1 -1", "-old", "✗ Read missing"];
  for (const part of [...parts, "It is fixed.", "17 more lines"]) expect(count(all, part), part).toBe(1);
  expect(await terminal.all("-e")).toContain("\x1b[35mconst");
  await terminal.press("C-o");
  await eventually(async () => (await terminal.all()).includes("└ 101"));
});

test("the queue is shown and managed while the agent works, and held by Esc", async () => {
  cluster.model.script = ({ prompt }) =>
    prompt === "start" ? { text: "Lucrez", hold: gate().opened } : `Gata: ${prompt}`;
  const terminal = await chat();
  await terminal.enter("start");
  await terminal.shows("Lucrez");
  await terminal.enter("/queue rulează și testele de integrare");
  await terminal.enter("/queue list");
  await terminal.shows("› /queue list\n  1. rulează și testele de integrare");
  await terminal.enter("/queue edit 1 rulează doar testele de integrare pentru auth");
  await terminal.shows("Queue (1)\n  1. rulează doar testele de integrare pentru auth");
  await terminal.enter("/busy queue");
  await terminal.enter("second");
  await terminal.enter("/q third");
  await terminal.shows(/3\. third[\s\S]*busy: queue/);
  await terminal.enter("/queue move 3 1");
  await terminal.shows("Queue (3)\n  1. third");
  await terminal.enter("/queue rm 3");
  await terminal.shows("Removed: second");

  await terminal.enter("/queue rm 9");
  await terminal.shows(/no position 9[\s\S]*─\n› \/queue rm 9/);
  await terminal.press("C-c", "Escape");
  await terminal.shows(/Stopped\.[\s\S]*Queue \(2\) is held/);
  await terminal.enter("/queue resume");
  await terminal.shows(/Gata: third[\s\S]*Gata: rulează doar testele de integrare pentru auth/);
});

test("a steer waits above the input, and a plain message interrupts", async () => {
  const held = gate();
  cluster.model.script = ({ prompt }) => ({ text: `On ${prompt}`, hold: prompt === "a" ? held.opened : gate().opened });
  const terminal = await chat();
  await terminal.enter("a");
  await terminal.shows("On a");
  await terminal.enter("/steer b");
  await terminal.shows("Steering: b");
  held.open();
  await terminal.shows("On b");
  await terminal.enter("c");
  expect(await terminal.shows("On c")).toMatch(/On b\n\n↳ c/);
});

test("an approval shows all of its call and its rule, and leaves alone what was being typed", async () => {
  const held = gate();
  const cwd = cluster.directory();
  const names = Array.from({ length: 400 }, (_, index) => `f${index}`);
  cluster.model.script = steps(
    { hold: held.opened, calls: [bash(`touch ${names.join(" ")}`), write("no", "")] },
    "Ok.",
  );
  const terminal = await chat([], { cwd });
  await terminal.enter("/busy queue");
  await terminal.enter("go");
  await terminal.type("1");
  await terminal.shows("› 1");
  held.open();
  await terminal.shows("needs approval");
  const alerts = () => terminal.tmux("display-message", "-p", "#{window_bell_flag} #{pane_title}");
  await expect.poll(alerts, { timeout: 30_000 }).toMatch(/^1 Needs you · .*Baton\n$/);
  await terminal.press("Enter");
  await terminal.shows(/❯ 1\. Allow once[\s\S]*Queue \(1\)\n {2}1\. 1/);
  expect(existsSync(join(cwd, "f0"))).toBe(false);
  const shown = (await terminal.all()).replace(/┃|\s/g, "");
  expect(shown).toContain(`touch${names.join("")}`);

  await terminal.enter("/queue clear");
  await terminal.press("Enter");
  await terminal.shows(/Rule: write_file\(no\)\n┃ ❯/);
  await terminal.enter("/deny not that one");
  await terminal.shows("Ok.");
  expect([existsSync(join(cwd, "f399")), existsSync(join(cwd, "no"))]).toEqual([true, false]);
});

test("questions take one option, several, or free text", async () => {
  const questions = [
    { text: "Which colour?", options: ["Red", "Green"] },
    { text: "Which sizes?", options: ["S", "M", "L"], multiple: true },
    { text: "What name?" },
  ];
  cluster.model.script = steps({ calls: [{ name: "ask_user", input: { questions } }] }, "Noted.");
  const terminal = await chat();
  await terminal.enter("ask me");
  await terminal.shows("❯ 1. Red");
  await terminal.press("Down", "Enter", "Space", "Up", "Space");
  await terminal.shows(/\[x\] S\n.*\[ \] M\n.*\[x\] L/);
  await terminal.press("Enter");
  await terminal.enter("a | b");
  await terminal.shows("Noted.");
  expect(cluster.model.requests.at(-1)?.results[0]).toMatch(/> Green[\s\S]*> S, L[\s\S]*> a \| b/);
});

test("a subagent's work shows under its call, and its approval is answered here", async () => {
  const held = gate();
  const child = steps({ calls: [bash("echo hi")] }, { text: "Still looking", hold: held.opened });
  const parent = steps({ calls: [{ name: "spawn_subagent", input: { prompt: "look" } }] }, "All done.");
  cluster.model.script = (request) => (request.prompt === "look" ? child : parent)(request);
  const terminal = await chat();
  await terminal.enter("delegate");
  await terminal.shows(/A subagent needs approval[\s\S]*❯/);
  await terminal.enter("3");
  await terminal.shows(/Subagent look · on local\n.*✓ Run echo hi\n.*Still looking/);
  held.open();
  await terminal.shows(/✓ Subagent look[\s\S]*All done/);
});

test("the composer takes pastes, new lines, completions and files, and remembers across runs", async () => {
  cluster.model.script = () => `Reply ${cluster.model.requests.length}.`;
  const cwd = cluster.directory();
  writeFileSync(join(cwd, "my notes.txt"), "the attached words");
  const terminal = await chat([], { cwd });
  await terminal.type("/att\tmy notes.txt\r");
  await terminal.shows("Attached: my notes.txt");
  await terminal.paste("one\n\t中文👨‍👩‍👧");
  await terminal.press("BSpace", "M-Enter");
  await terminal.enter("three\\");
  await terminal.enter("four");
  await terminal.shows("Reply");
  expect(lastPrompt()).toContain("one\n\t中文\nthree\nfour");
  expect(JSON.stringify(cluster.model.requests.at(-1)?.messages)).toContain("the attached words");

  const later = await chat();
  await later.press("Up");
  await later.shows("  three\n  four");
});

test("/rewind says what would change, and /fork goes on in a copy", async () => {
  cluster.model.script = steps(
    ({ prompt }) => ({ calls: [write(prompt, "x")] }),
    ({ prompt }) => `Wrote ${prompt}`,
  );
  const terminal = await chat([...full, "--scratch"], {}, "New session");
  for (const name of ["first", "second"]) {
    await terminal.enter(`/queue ${name}`);
    await terminal.shows(`Wrote ${name}`);
  }
  await eventually(async () => (await cluster.client.api.sessions.list({})).sessions[0]?.state === "idle");
  await terminal.enter("/rewind");
  await terminal.shows(/loses turn 2\.\n +delete +second/);
  await terminal.enter(" --yes");
  await terminal.shows("takes that back");
  await terminal.enter("/fork");
  await terminal.enter("third");
  await terminal.shows(/\(fork\)[\s\S]*Wrote first[\s\S]*Wrote third/);
  const all = await terminal.all();
  expect([count(all, "Wrote second"), count(all, "Rewound")]).toEqual([1, 1]);
});

test("closing leaves the turn running, and --continue, --resume and /new find their sessions", async () => {
  const held = gate();
  cluster.model.script = ({ prompt }) => ({ text: `About ${prompt}`, hold: held.opened });
  const first = await chat();
  await first.enter("Țestoase 海龟");
  await first.shows("About");
  await first.press("C-d");
  const [, id = ""] = /The turn goes on.*\n +baton --resume (\w+)\nexit 0/.exec(await first.shows("exit 0")) ?? [];
  held.open();

  const second = await chat(["--continue"], {}, "110 tokens");
  await second.enter("/new");
  await second.enter("hares");
  await second.shows(/About Țestoase 海龟[\s\S]*New session[\s\S]*About hares/);
  expect(JSON.stringify(cluster.model.requests.at(-1)?.messages)).not.toContain("海龟");

  const picker = await chat(["--resume"], {}, "hares");
  await picker.enter("海龟");
  expect(await picker.shows("About Țestoase")).not.toContain("hares");
  await chat(["--resume", id], {}, "About Țestoase");
  await chat(["--resume", "ffffffff"], {}, "There is no session ffffffff");
});

test("a long session opens on its end", async () => {
  const calls = Array.from({ length: 250 }, () => ({ name: "list_directory", input: { path: "." } }));
  cluster.model.script = steps({ calls }, "The end.");
  const [event] = await runTurn(cluster.client, "the beginning", { title: "Long" });
  const all = await (await chat(["--resume", event?.sessionId ?? ""], {}, "The end.")).all();
  expect(all).toContain("Earlier messages are not shown");
  expect(all).not.toContain("the beginning");
});

test("a reply taller than the window, and a window that shrinks, leave the scrollback whole", async () => {
  const held = gate();
  const lines = Array.from({ length: 60 }, (_, index) => `第${index}行`);
  const text = `${lines.slice(0, 30).join("\n\n")}\n\n\`\`\`\n${lines.slice(30).join("\n")}\n\`\`\``;
  cluster.model.script = () => ({ text, chunkMs: 2, hold: held.opened });
  const terminal = await chat();
  await terminal.enter("go");
  await terminal.shows("第59行");
  held.open();
  await terminal.shows("110 tokens");
  await terminal.hides("Working");
  await terminal.resize(30, 10);
  await terminal.shows("⌂ local · test\n");
  await terminal.resize(100, 30);
  await terminal.shows("─".repeat(99));
  const all = await terminal.all();
  expect(all.match(/第\d+行/g)).toEqual(lines);
  expect([count(all, "$ baton"), all.match(/^─+$/gm)?.length]).toEqual([1, 1]);
});

test("with NO_COLOR nothing is styled, and no escape code of a tool or the model reaches the terminal", async () => {
  const codes = "\x1b]0;owned\x07\x1b[31m\x1b[3J";
  cluster.model.script = steps(
    { thinking: codes, calls: [bash(`printf '${codes}'`), { name: codes, input: { codes } }] },
    `${codes} \`End\``,
  );
  const terminal = await chat(full, { env: { NO_COLOR: "1" } });
  const raw = join(cluster.directory(), "raw");
  await terminal.tmux("pipe-pane", `cat > ${raw}`);
  await terminal.enter("go");
  const sent = await eventually(() => /^[\s\S]*`End`[\s\S]*220 tokens/.exec(readFileSync(raw, "utf8"))?.[0]);
  expect(sent).toContain("␛]0;owned");
  const finals = new Set(sent.split("\x1b").map((part) => /^\[[?\d]*[A-Za-z]/.exec(part)?.[0].replace(/\d/g, "")));
  finals.delete(undefined);
  expect([...finals].sort()).toEqual(["[?h", "[?l", "[A", "[G", "[J", "[K"]);
  const withoutOwnTitle = sent.replaceAll("\x1b]2;go · Baton\x1b\\", "");
  for (const code of ["\x1b]", "\x07", "\x1b[3J"]) expect(withoutOwnTitle).not.toContain(code);
});

test.each([
  [[], "use `baton run PROMPT`"],
  [["sesion"], "Did you mean session?"],
  [["--model", "a/b", "status"], "Flags go after the command"],
])("baton %j without a terminal says what to do", async (args, advice) => {
  expect(await cluster.baton(args)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(advice) });
});
