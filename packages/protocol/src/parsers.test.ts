import fc from "fast-check";
import { expect, test } from "vitest";
import { parseRule } from "./agent/permissions.ts";
import { hasCode } from "./errors.ts";
import { Session } from "./gen/baton/v1/session.ts";
import { archiveText, parseArchive } from "./session/archive.ts";
import { formatToken, parseToken } from "./wire/token.ts";

const anyText = fc.string({ unit: "binary" });
const credentials = fc.record({
  secret: fc.stringMatching(/^[0-9a-f]{48}$/),
  url: fc.webUrl().map((url) => new URL(url).origin),
  ca: fc.base64String(),
});

function readsOrRefuses(read: () => unknown) {
  try {
    read();
  } catch (error) {
    expect(hasCode(error, "invalid")).toBe(true);
  }
}

test("a token survives the white space of a paste, and one that is cut short is refused", () => {
  fc.assert(
    fc.property(credentials, fc.constantFrom("", " ", "\r\n", "\ufeff"), fc.nat(), (credential, space, cut) => {
      const token = formatToken(credential);
      expect(parseToken(space + token + space)).toEqual(credential);
      expect(() => parseToken(token.slice(0, cut % token.length))).toThrow("not a whole Baton token");
    }),
  );
  fc.assert(fc.property(anyText, (text) => readsOrRefuses(() => parseToken(text))));
});

test("an archive keeps any title, and is refused if it is cut short or holds anything for its records", () => {
  fc.assert(
    fc.property(anyText, fc.nat(), fc.json(), (title, cut, json) => {
      const session = Session.create({ id: "a", title });
      const text = archiveText(session, []);
      expect(parseArchive(text, "It").session.title).toBe(title);
      expect(() => parseArchive(text.slice(0, cut % (text.length - 1)), "It")).toThrow("It is damaged");
      expect(() => parseArchive(archiveText(session, [json]), "It")).toThrow("It is damaged");
    }),
  );
});

test("a rule keeps its pattern whatever that holds, and is no rule without its closing bracket", () => {
  fc.assert(
    fc.property(anyText, (text) => {
      const pattern = `${text}x`;
      expect(parseRule(` Bash(${pattern})\r\n`)).toEqual({ tool: "bash", pattern });
      expect(parseRule(`bash(${pattern}`)).toBeUndefined();
    }),
  );
});
