import { Session } from "@baton/protocol";
import { expect, test } from "vitest";
import { fileOf, filesIn } from "./files.ts";

test.each([
  ["![a](out/my%20chart.png) and again ![b](<out/my chart.png>)", ["out/my chart.png"]],
  ["- [The report](sandbox:/w/report.pdf), ![notes](notes.txt)", ["/w/report.pdf", "notes.txt"]],
  ["I changed [main.ts](src/main.ts).", []],
  ["![a](https://example.com/a.png) ![b](//example.com/b.png) ![c](data:image/png;base64,AA)", []],
  ["Write `![a](a.png)` in the README.", []],
])("the files in %j", (reply, paths) => expect(filesIn(reply)).toEqual(paths));

test.each([
  ["/w", "./a/../b.png", "b.png"],
  ["/w", "/w/out/b.png", "out/b.png"],
  ["", "/home/.baton/workspaces/abc/b.png", "b.png"],
  ["", "/tmp/b.png", "/tmp/b.png"],
  ["/w", "/tmp/w/b.png", "/tmp/w/b.png"],
])("in the workspace %j, %s is %s", (dir, given, path) => {
  expect(fileOf(Session.create({ id: "abc", workspace: { dir } }), 2, given).path).toBe(path);
});
