import fc from "fast-check";
import { expect, test } from "vitest";
import { GrowingText } from "./growing-text.ts";

test("the text is every part in order, whenever it is read", () => {
  const steps = fc.array(fc.tuple(fc.string(), fc.integer({ min: 0, max: 40 })), { maxLength: 200, size: "max" });
  fc.assert(
    fc.property(steps, (parts) => {
      const growing = new GrowingText();
      let expected = "";
      for (const [part, dice] of parts) {
        growing.add(part);
        expected += part;
        if (dice === 0) expect(growing.text).toBe(expected);
      }
      expect(growing.text).toBe(expected);
    }),
  );
});
