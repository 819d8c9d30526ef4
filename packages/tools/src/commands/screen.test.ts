import fc from "fast-check";
import { expect, test } from "vitest";
import { Screen } from "./screen.ts";

function shown(output: string, chunkBytes = Number.POSITIVE_INFINITY) {
  let text = "";
  const screen = new Screen((part) => (text += part));
  for (let rest = Buffer.from(output); rest.length > 0; rest = rest.subarray(chunkBytes)) {
    screen.write(rest.subarray(0, chunkBytes));
  }
  screen.flush();
  return text;
}

test.each([
  ["a\r\nb\r\n", "a\nb\n"],
  ["1%\r50%\r100%\n", "100%\n"],
  ["████ 9\rdone", "done 9"],
  ["a long line\r\x1b[Kshort", "short"],
  ["old\x1b[2K\x1b[1Gnew\n", "new\n"],
  ["wait |\b/\b-\bok\n", "wait ok\n"],
  ["\x1b[1;31merror\x1b(B\x1b[m: \x1b]8;;http://a.test\x1b\\link\x1b]8;;\x07\x1b[?25h", "error: link"],
  ["kept\na 1\nb 1\n\x1b[2Aa 2\nb 2\nend\n", "kept\na 2\nb 2\nend\n"],
  ["kept\na\nb\n\x1b[2F\x1b[Jdone\n", "kept\ndone\n"],
  ["\na\n\x1b[99Ab\x1b[99B", "b\na\n"],
])("%j shows as %j, however it is cut", (output, text) => {
  expect([shown(output), shown(output, 1), shown(output, 3)]).toEqual([text, text, text]);
});

test("plain text passes unchanged", () => {
  const piece = fc.tuple(fc.constantFrom("a", "é😀", "\n", "b\n", "\0"), fc.constantFrom(1, 2, 9000));
  fc.assert(
    fc.property(fc.array(piece), fc.integer({ min: 500, max: 70_000 }), (pieces, chunkBytes) => {
      const text = pieces.map(([unit, count]) => unit.repeat(count)).join("");
      expect(shown(text, chunkBytes)).toBe(text);
    }),
  );
});
