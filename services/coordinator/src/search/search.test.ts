import { eventFromJson, limits } from "@baton/protocol";
import { expect, test } from "vitest";
import { matchIn, textOf } from "./passages.ts";
import { termsOf, wordsOf } from "./words.ts";

const record = (type: string, fields: object) => eventFromJson({ type, seq: 7, turn: 2, ...fields });

/** The matching line, with its marks in brackets. */
function marked(text: string, search: string) {
  const match = matchIn(record("assistant_message", { text }), termsOf(search));
  return match?.marks.reduceRight(
    (line, { start, end }) => `${line.slice(0, start)}[${line.slice(start, end)}]${line.slice(end)}`,
    match.text,
  );
}

test.each([
  ["Rulează TESTELE", "testele ruleaza", "[Rulează] [TESTELE]"],
  ["Rulează".normalize("NFD"), "RULEAZĂ", "[Rulează]".normalize("NFD")],
  ["Łódź, Straße, ΟΔΌΣ, İzmir", "lodz strasse οδοσ izmir", "[Łódź], [Straße], [ΟΔΌΣ], [İzmir]"],
  ["ＡＢＣ ﬁle", "abc file", "[ＡＢＣ] [ﬁle]"],
  ["先做数据库迁移再部署", "部署 数据库", "先做[数据库]迁移再[部署]"],
  ["用postgres存", "存 postgres", "用[postgres存]"],
  ["データベースを移行", "ベース", "データ[ベース]を移行"],
  ["데이터베이스를 옮긴다", "데이터베이스", "[데이터베이스]를 옮긴다"],
  ["😀 see src/parse_config.ts", "config pars", "😀 see src/[pars]e_[config].ts"],
  ["one alpha\r\nalpha and beta\nbeta", "beta alpha", "[alpha] and [beta]"],
  ["go to the gopher", "go", "[go] to the gopher"],
  [`${"x".repeat(90)} y`, "x".repeat(90), `[${"x".repeat(40)}]${"x".repeat(50)} y`],
  ["database", "base", undefined],
  ["数字和依据", "数据", undefined],
])("%j is searched for %j", (text, search, expected) => {
  expect(marked(text, search)).toBe(expected);
  const words = [...wordsOf(text)];
  const isIndexed = termsOf(search).every(({ word, isPrefix }) =>
    words.some((each) => (isPrefix ? each.startsWith(word) : each === word)),
  );
  expect(isIndexed).toBe(expected !== undefined);
});

test("a long line is shown from shortly before its match", () => {
  expect(marked(`${"lorem ".repeat(5000)}needle ${"ipsum ".repeat(5000)}`, "needle")).toMatch(
    /^…(lorem ){1,5}\[needle\] [ipsum ]+…$/,
  );
});

test("no character of a query's syntax gets into a term", () => {
  expect(termsOf("a' & !b:* | \\ ^c +d (e)").map(({ word }) => word)).toEqual(["a", "b", "c", "d", "e"]);
});

test("a call is found by its input, and by any part of its output", () => {
  expect(textOf(record("tool_use_start", { input: { command: "make", more: [{ path: "a.c" }] } }))).toBe("make\na.c");
  const filler = "a line\n".repeat(limits.toolOutputBytes / 14);
  const result = record("tool_result", { output: `${filler}the needle\n${filler}` });
  expect([...wordsOf(textOf(result))]).toContain("needle");
  expect(matchIn(result, termsOf("needle"))?.text).toBe("the needle");
});

test("no text makes a word too long for the index", () => {
  for (const text of ["я".repeat(200_000), `ก${"\u0e34".repeat(100_000)}ก`])
    expect(Math.max(...[...wordsOf(text)].map(({ length }) => length))).toBe(40);
});
