import { connect } from "@baton/client";
import { BatonError } from "@baton/protocol";
import { type JsonFlag, note, print, printJson, printTable } from "../output/output.ts";
import { ago } from "../output/time.ts";
import { readHidden } from "../turn/hidden-input.ts";

export async function setSecret(
  name: string,
  { share, unmasked }: { share?: boolean; unmasked?: boolean },
): Promise<void> {
  if (name.includes("=")) {
    throw new BatonError("invalid", "Give the name alone. The value is asked for, or read from stdin.");
  }
  const { secrets } = connect().api;
  const value = await readHidden(`The value of ${name}: `);
  const { shared } = await secrets.set({ name, value, shared: share, unmasked });
  print(`Stored ${name}. A session gets it with --secret ${name}.`);
  if (shared) note("It is shared: every user who can run a command can learn its value.");
  if (unmasked) note("It is unmasked: whatever prints it sends it to the model, and into the session's log.");
}

export async function listSecrets({ json }: JsonFlag): Promise<void> {
  const { secrets } = await connect().api.secrets.list();
  if (json) return printJson(secrets);
  if (secrets.length === 0) return note("There are no secrets. `baton secret set NAME` stores one.");
  printTable(
    ["NAME", "OWNER", "SHARED", "MASKED", "SET"],
    secrets.map(({ name, owner, shared, unmasked, updatedAtMs }) => [
      name,
      owner,
      shared ? "yes" : "no",
      unmasked ? "no" : "yes",
      ago(updatedAtMs),
    ]),
  );
}

export async function removeSecret(name: string): Promise<void> {
  await connect().api.secrets.remove({ name });
  print(`Removed ${name}. Commands that are running keep it until they end.`);
}
