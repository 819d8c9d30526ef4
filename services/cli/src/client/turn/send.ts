import { connect } from "@baton/client";
import { type JsonFlag, print, printJsonLine } from "../output/output.ts";
import { readStdin } from "./input.ts";

export async function send(id: string, words: string[], flags: JsonFlag & { key?: string }): Promise<void> {
  const typed = words.join(" ");
  const text = typed === "-" ? await readStdin("message") : typed;
  const receipt = await connect().send(id, text, { key: flags.key });
  if (flags.json) printJsonLine(receipt);
  else print(receipt.message);
}
