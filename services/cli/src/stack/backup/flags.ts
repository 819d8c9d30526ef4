import { BatonError } from "@baton/protocol";
import { readHidden } from "../../client/turn/hidden-input.ts";

export interface Flags {
  databaseUrl?: string;
  offline?: boolean;
  /** False with --no-passphrase. */
  passphrase?: string | false;
}

export async function givenPassphrase({ passphrase }: Flags): Promise<string | false | undefined> {
  // Every user of a machine can read its command lines.
  if (passphrase) process.title = "baton";
  const given = passphrase === "-" ? await readHidden("Passphrase: ") : passphrase;
  // An unset shell variable would otherwise leave the backup unencrypted.
  if (given === "")
    throw new BatonError("invalid", "The passphrase is empty. For a backup without one, pass --no-passphrase.");
  return given;
}
