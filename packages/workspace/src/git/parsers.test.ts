import fc from "fast-check";
import { expect, test } from "vitest";
import { flagCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import { Pacer } from "../disk/pacer.ts";
import { parseConfig } from "./config.ts";
import { withoutCredentials } from "./credentials.ts";
import { addTrackedPaths } from "./index-file.ts";

test("a quoted value in git's config is read as written, with either line ending", () => {
  const values = fc.string({ unit: fc.constantFrom(...'aé #;="\\[]') });
  fc.assert(
    fc.property(values, fc.constantFrom("\n", "\r\n"), (value, end) => {
      const text = `[Core]${end}\tKey = "${value.replace(/["\\]/g, "\\$&")}" # note${end}`;
      expect(parseConfig(text)).toEqual([{ name: "core.key", value }]);
    }),
  );
});

test("a password in a remote's URL is taken out, whatever surrounds it", () => {
  fc.assert(
    fc.property(fc.string(), fc.stringMatching(/^[\w%@:.-]*$/), (noise, more) => {
      const text = `${noise}\n[remote "a"]\nurl = https://me:hunter2${more}@example.com/a.git\n`;
      expect(withoutCredentials(text)).not.toContain("hunter2");
    }),
  );
});

test("a damaged index that claims four billion entries gives no more paths than it has bytes", async () => {
  const bodies = fc.uint8Array({ maxLength: 600, size: "max" });
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(2, 3, 4), bodies, async (version, body) => {
      const index = Buffer.concat([Buffer.from("DIRC"), Buffer.from([0, 0, 0, version, 255, 255, 255, 255]), body]);
      const paths = new PathMap(flagCodec);
      await addTrackedPaths(paths, index, 20, new Pacer());
      expect(paths.size).toBeLessThanOrEqual(body.length);
    }),
  );
});
