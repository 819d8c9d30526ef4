import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { accessibilityFaults, button, composer, say, slowDoubleClick, stream } from "../../support/clients/browser.ts";
import { gone, setUpWeb, soon, textsOf } from "../../support/clients/web.ts";
import { steps } from "../../support/model/model.ts";
import { bash, gate, read, untilExists, write } from "../../support/sessions.ts";

const web = setUpWeb({ nodes: { a: [], b: [] }, direct: true });
const replies = (page: Page) => stream(page).getByRole("article", { name: "Agent" });
const ask = { settings: { permissions: "ask" } };
const fence = "```";

describe("replies", () => {
  test("Markdown has code, maths and tables, and thinking stays as the reader left it", async () => {
    const { opened, open } = gate();
    const text = `# Title\n\n${fence}js\nconst a = "b";\n${fence}\n\n| x | y |\n|--|--|\n| 1 | 2 |\n\n$$\\frac{a}{b}$$\n\nR&amp;D is **unfini`;
    web.cluster.model.script = () => ({ thinking: "Private musings", text, hold: opened });
    const { page } = await web.chat("go");
    await textsOf(page.locator(".prose strong")).toEqual(["unfini"]);
    await textsOf(page.locator(".hljs-keyword")).toEqual(["const"]);
    await textsOf(page.locator("math mfrac")).toEqual(["ab"]);
    await textsOf(page.getByRole("cell")).toEqual(["1", "2"]);
    expect(await replies(page).textContent()).toContain("R&D");
    const [mine, theirs] = await Promise.all([page.locator(".bubble").boundingBox(), replies(page).boundingBox()]);
    expect(mine?.x).toBeGreaterThan(Number(theirs?.x) + Number(theirs?.width) / 2);
    expect(await page.getByText("Private musings").count()).toBe(0);
    await button(page, "Thinking").click();
    open();
    await gone(button(page, "Stop"));
    expect(await page.getByText("Private musings").isVisible()).toBe(true);
    await button(page, "Copy code").click();
    expect(await page.evaluate("navigator.clipboard.readText()")).toBe('const a = "b";');
    expect(await accessibilityFaults(page)).toEqual([]);
  });

  test("text is shown as it was written", async () => {
    const plain = ["需要3~5天，花费100~200元", "PATH=$HOME/bin:$PATH"];
    const marked = ["**注意：**请先备份", "见https://example.com，然后", "array\\[0\\]", "So:\n$$\na\n=\nb\n+ c\n$$"];
    web.cluster.model.script = () => [...plain, ...marked].join("\n\n");
    const { page } = await web.chat("go");
    await textsOf(page.locator(".prose p")).toEqual([
      ...plain,
      "注意：请先备份",
      "见https://example.com，然后",
      "array[0]",
      "So:",
    ]);
    await textsOf(page.locator(".prose :is(strong, a, del, math, h2, li)")).toEqual([
      "注意：",
      "https://example.com",
      "a=b+c",
    ]);
  });

  test("images, raw HTML and script links request nothing and run nothing", async () => {
    const elsewhere = `${web.cluster.model.url}/leak`;
    web.cluster.model.script = () =>
      `![chart](${elsewhere}) <img src="${elsewhere}" onerror="window.ran=1"> [click](javascript:window.ran=1)\n\n` +
      `<script>window.ran=1</script>\n\n$\\href{javascript:window.ran=1}{x}$ $\\includegraphics{${elsewhere}}$`;
    const { page } = await web.chat("go");
    await page.getByText("<script>window.ran=1</script>").waitFor();
    await textsOf(page.locator(".maths")).toHaveLength(2);
    await page.getByText("click").click();
    expect(await replies(page).locator("img, script, [href^=java]").count()).toBe(0);
    expect(await page.evaluate("window.ran")).toBeUndefined();
    expect(await page.getByRole("link", { name: "chart" }).getAttribute("href")).toBe(elsewhere);
    const policy = (await page.reload())?.headers()["content-security-policy"];
    expect(policy).toContain("default-src 'self'");
    expect(policy).not.toContain("unsafe");
  });

  test("a reload in the middle of a reply loses and repeats nothing, and keeps the draft", async () => {
    const { opened, open } = gate();
    const words = Array.from({ length: 150 }, (_, index) => `w${index}`).join(" ");
    web.cluster.model.script = () => ({ text: words, chunkMs: 10, hold: opened });
    const { page } = await web.chat("");
    await say(page, "go");
    await page.getByText("w0 w1").waitFor();
    await composer(page).fill("half a thought");
    await page.reload();
    await textsOf(replies(page)).toEqual([words]);
    open();
    await gone(button(page, "Stop"));
    await textsOf(stream(page).getByRole("article")).toEqual(["go", words]);
    expect(await composer(page).inputValue()).toBe("half a thought");
  });

  test("the view follows output only while it is at the bottom", async () => {
    const [second, third] = [gate(), gate()];
    const lines = (name: string) => Array.from({ length: 60 }, (_, index) => `${name} ${index}.`).join("\n\n");
    web.cluster.model.script = steps(
      { text: lines("first"), calls: [bash("true")] },
      () => second.opened.then(() => ({ text: lines("second"), calls: [bash("true")] })),
      () => third.opened.then(() => lines("third")),
    );
    const { page } = await web.chat("go");
    const topOf = async (text: string) => (await page.getByText(text).boundingBox())?.y;
    await soon(() => topOf("first 59.")).toBeLessThan(800);
    await page.getByRole("img", { name: "Succeeded" }).waitFor();
    await page.locator(".stream").evaluate((element) => element.scrollBy(0, -500));
    await button(page, "Jump to the latest").waitFor();
    const reading = await topOf("first 40.");
    second.open();
    await page.getByText("second 59.").waitFor();
    expect(await topOf("first 40.")).toBe(reading);
    await button(page, "Jump to the latest").click();
    await page.getByText("second 55.").selectText();
    const selected = await topOf("second 55.");
    third.open();
    await button(page, "Jump to the latest").waitFor();
    expect(await topOf("second 55.")).toBe(selected);
    await button(page, "Jump to the latest").click();
    await soon(() => topOf("third 59.")).toBeLessThan(800);
  });

  test("a long session opens at its end with its tasks, and reaches back to its start", async () => {
    const tasks = [{ text: "Early task", status: "in_progress" }];
    const lists = { text: "Looking.", calls: Array(70).fill({ name: "list_directory", input: { path: "." } }) };
    web.cluster.model.script = steps(
      { calls: [{ name: "update_tasks", input: { tasks } }] },
      lists,
      lists,
      lists,
      "End.",
    );
    const { page, window } = await web.chat("the very start");
    await window.seen("done");
    await page.reload();
    await page.getByText("End.").waitFor();
    await button(page, /^Tasks Early task/).waitFor();
    const start = stream(page).getByText("the very start");
    expect(await start.count()).toBe(0);
    const oldest = await page.locator(".reply").first().elementHandle();
    const topBefore = await oldest?.evaluate((reply) => {
      reply.closest(".stream").scrollTo(0, 0);
      return reply.getBoundingClientRect().top;
    });

    await soon(() => page.locator(".stream").evaluate((element) => element.scrollTop)).toBeGreaterThan(0);

    expect(Math.abs(Number((await oldest?.boundingBox())?.y) - topBefore)).toBeLessThan(2);
    // As when the scroll bar is held at the top: the button that loads more never leaves the view.
    await page.locator(".stream").evaluate((element) => {
      const observer = new ResizeObserver(() => element.scrollTo(0, 0));
      for (const child of element.children) observer.observe(child);
    });
    await soon(() => start.count()).toBe(1);
    expect(await page.locator(".call [aria-label=Succeeded]").count()).toBe(211);
  });
});

describe("calls", () => {
  test("they are grouped, with live output, a status, folded output and diffs", async () => {
    const flag = join(web.cluster.directory(), "go");
    const edit = { name: "edit_file", input: { path: "a.txt", old_text: "old", new_text: "new" } };
    const calls = [write("a.txt", "old\n"), edit, read("missing"), bash("seq 101 200"), bash(untilExists(flag))];
    web.cluster.model.script = steps({ calls }, "Done.");
    const { page, window } = await web.chat("");
    // Live output reaches only those who are watching, which a change made elsewhere proves.
    await composer(page).waitFor();
    await window.send("/busy queue");
    await soon(() => page.getByLabel("Busy mode").inputValue()).toBe("queue");
    await say(page, "go");
    await page.getByText("started", { exact: true }).waitFor();
    const marks = () => page.locator(".call .mark").evaluateAll((all) => all.map((mark) => mark.ariaLabel));
    await soon(marks).toEqual(["Succeeded", "Succeeded", "Failed", "Succeeded", "Running"]);
    await button(page, /^Edit a.txt/).click();
    await textsOf(page.locator(".diff .removed, .diff .added")).toEqual(["1−old", "1+new"]);
    await button(page, /^Run seq/).click();
    expect(await stream(page).textContent()).not.toContain("150\n");
    await button(page, /^Show all/).click();
    expect(await stream(page).textContent()).toContain("150\n");
    writeFileSync(flag, "");
    await gone(button(page, "Stop"));
    await soon(() => page.locator(".spin").count()).toBe(0);
    expect(await page.locator(".diff").isVisible()).toBe(true);
    await page.emulateMedia({ colorScheme: "dark" });
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(page, "5 tool calls, 1 failed").click();
    await gone(page.locator(".diff"));
  });

  test("a command that is interrupted is still running, and then shows its real end", async () => {
    const flag = join(web.cluster.directory(), "go");
    const slow = { calls: [bash(`${untilExists(flag)}; exit 3`)] };
    web.cluster.model.script = ({ prompt }) => (prompt === "go" ? slow : "Done.");
    const { page, window } = await web.chat("go");
    await window.seen("call_started");
    await say(page, "something else");
    await window.seen("done");
    const mark = () => page.locator(".call .mark").getAttribute("aria-label");
    await soon(mark).toBe("Still running");
    writeFileSync(flag, "");
    await soon(mark).toBe("Exit code 3");
  });

  test("an approval to replace a file shows the diff", async () => {
    const dir = web.cluster.directory();
    writeFileSync(join(dir, "a.txt"), "kept\nold\n");
    web.cluster.model.script = steps({ calls: [read("a.txt")] }, { calls: [write("a.txt", "kept\nnew\n")] }, "Done.");
    const { page, window } = await web.chat("go", { ...ask, workspace: { kind: "fixed", node: "a", dir } });
    const prompt = page.getByRole("group").filter({ hasText: "Replace a.txt" });
    await textsOf(prompt.locator(".removed, .added")).toEqual(["-old", "+new"]);
    await button(prompt, "Allow once").click();
    expect(await window.seen("tool_result", 2)).toMatchObject({ status: "success" });
  });

  test("an approval is answered in one window and settled in both", async () => {
    const calls = [bash("touch 1 #\u202e"), bash("touch 2"), bash("touch 3"), bash("touch 4")];
    web.cluster.model.script = steps({ calls }, "Done.");
    const { page, window } = await web.chat("go", ask);
    const other = await web.browser.open(`/s/${window.id}`);
    const prompt = (on: Page, n: number) => on.getByRole("group").filter({ hasText: `touch ${n}` });
    // A mark that reorders text is shown, and reorders nothing.
    await prompt(other, 1).locator("pre").getByText("#\\u202e").waitFor();
    await other.getByRole("img", { name: "Needs input" }).waitFor();
    await button(prompt(page, 1), "Always allow").dispatchEvent("click", { detail: 2 });
    await button(prompt(page, 1), "Allow once").click();
    await gone(prompt(other, 1));
    await prompt(other, 2).getByRole("textbox").fill("not that one");
    await button(prompt(other, 2), "Deny").click();
    await button(prompt(page, 3), "Allow for this session").click();
    await button(prompt(page, 4), "Always allow").click();
    await window.seen("done");
    expect(window.all("tool_result").map(({ status }) => status)).toEqual(["success", "denied", "success", "success"]);
    const { message } = await window.send("/permissions");
    expect(message).toContain(
      "in this session: bash_in_workspace(touch 3)\nAllowed always: bash_in_workspace(touch 4)",
    );
    expect(window.all("tool_result")[1]?.output).toContain("not that one");
    await page.getByLabel("Permissions").selectOption("edit");
    await soon(() => other.getByLabel("Permissions").inputValue()).toBe("edit");
  });

  test("questions are asked one at a time beside the tasks, at phone width", async () => {
    const tasks = [
      { text: "Plan", status: "done" },
      { text: "Build", status: "in_progress" },
    ];
    const questions = [
      { text: "Which colour?", options: ["Red", "Blue"] },
      { text: "Which sizes?", options: ["S", "M", "L"], multiple: true },
    ];
    const calls = [
      { name: "update_tasks", input: { tasks } },
      { name: "ask_user", input: { questions } },
    ];
    web.cluster.model.script = steps({ calls }, "Done.");
    const { page, window } = await web.chat("go");
    await page.setViewportSize({ width: 360, height: 740 });
    await button(page, /1 of 2 done/).click();
    await textsOf(page.getByRole("list", { name: "Tasks" }).getByRole("listitem")).toEqual(["Plan", "Build"]);
    await page.getByLabel("Blue").check();
    expect(await accessibilityFaults(page)).toEqual([]);
    const send = await button(page, "Send").boundingBox();
    expect(Number(send?.x) + Number(send?.width)).toBeLessThan(360);
    await button(page, "Next").click();
    await slowDoubleClick(button(page, "Back"), () => page.getByText("Question 1 of 2").waitFor());
    await button(page, "Next").click();
    for (const size of ["L", "S"]) await page.getByLabel(size, { exact: true }).check();
    await page.getByLabel("Your own answer").fill("XXL");
    await page.goto("/");
    await page.goBack();
    await button(page, "Send answers").click();
    const { answer } = await window.seen("answered");
    expect(answer?.replies).toEqual([{ values: ["Blue"] }, { values: ["S", "L", "XXL"] }]);
    await button(page, "Show sessions").click();
    await page.getByRole("link", { name: "New chat" }).click();
    await gone(page.getByRole("navigation"));
  });

  test("a subagent shows its node, its approval and its own transcript", async () => {
    const parent = steps({ calls: [{ name: "spawn_subagent", input: { prompt: "look", node: "b" } }] }, "Done.");
    const child = steps({ text: "The child speaks.", calls: [bash("touch x")] }, "Found it.");
    web.cluster.model.script = (request) => (request.prompt === "go" ? parent : child)(request);
    const { page } = await web.chat("go", { ...ask, placement: { node: "a" } });
    const row = page.locator(".subagent");
    await textsOf(row.locator(".chip")).toEqual(["b"]);
    await button(row, "Allow once").click();
    await page.getByText("Done.").waitFor();
    await button(row, /^Subagent/).click();
    await textsOf(row.getByRole("article")).toEqual(["look", "The child speaks.", "Found it."]);
  });
});

test("retries are explained, and a turn that is cut short offers to continue", async () => {
  let requests = 0;
  web.cluster.model.script = ({ prompt }) => {
    if (requests++ === 0) return { status: 503, text: "Overloaded" };
    if (prompt === "Continue.") return "Carried on.";
    return { calls: [bash(prompt === "fail" ? "false" : "true")] };
  };
  const { page } = await web.chat("loop", { settings: { maxRounds: 4 } });
  await page.getByText(/Overloaded.*Trying again/).waitFor();
  await page.getByText("reached its round limit").waitFor();
  await button(page, "Continue").dblclick();
  await page.getByText("Carried on.").waitFor();
  await gone(button(page, "Stop"));
  await textsOf(page.locator(".bubble")).toEqual(["loop", "Continue."]);
  await say(page, "fail");
  await page.getByText("tool calls kept failing").waitFor();
  await soon(() => button(page, "Continue").count()).toBe(1);
});
