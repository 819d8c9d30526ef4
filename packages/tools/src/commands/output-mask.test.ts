import { Mask } from "@baton/protocol";
import { expect, test } from "vitest";
import { OutputMask } from "./output-mask.ts";

test("a value is found through grep's colours and half characters, wherever the output is cut", () => {
  const mask = new Mask();
  mask.add("A", "gehéim-wört");
  const bytes = Buffer.from("1: geh\x1b[01;31m\x1b[Kéim\x1b[m\x1b[K-wört, geh");
  for (let cut = 0; cut <= bytes.length; cut++) {
    const output = new OutputMask(mask);
    const parts = [output.write(bytes.subarray(0, cut)), output.write(bytes.subarray(cut)), output.end()];
    expect(Buffer.concat(parts).toString()).toBe("1: [secret A], geh");
  }
});
