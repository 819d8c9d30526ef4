import { connect } from "@baton/client";
import type { Notifier } from "@baton/protocol";
import { type JsonFlag, note, print, printFacts, printJson, printTable, shortId } from "../output/output.ts";
import { ago } from "../output/time.ts";
import { readStdin } from "../turn/input.ts";

export async function add(url: string, { json }: JsonFlag): Promise<void> {
  const notifier = await connect().api.notifiers.add({ url: url === "-" ? await readStdin("URL") : url });
  if (json) return printJson(notifier);
  const id = shortId(notifier.id);
  printFacts({ Notifier: id, Secret: notifier.secret });
  note(`\nIts messages are signed with that secret, which is not shown again. Try it with: baton notify test ${id}`);
}

function describeLast({ triedAtMs, problem }: Notifier): string {
  return triedAtMs === 0 ? "none" : `${ago(triedAtMs)}: ${problem || "taken"}`;
}

export async function list({ json }: JsonFlag): Promise<void> {
  const { notifiers } = await connect().api.notifiers.list();
  if (json) return printJson(notifiers);
  if (notifiers.length === 0) return note("Nothing is notified. `baton notify add URL` changes that.");
  printTable(
    ["ID", "TO", "UNSENT", "LAST DELIVERY"],
    notifiers.map((one) => [shortId(one.id), one.origin, one.unsent, describeLast(one)]),
  );
}

export async function test(id: string): Promise<void> {
  await connect().api.notifiers.test({ id });
  print("It took the test.");
}

export async function remove(id: string): Promise<void> {
  await connect().api.notifiers.remove({ id });
  print("Removed it, with whatever it had not taken yet.");
}
