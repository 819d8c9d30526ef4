import { connect } from "@baton/client";
import type { Rotation } from "@baton/protocol";
import { note, print } from "../output/output.ts";

function describeSecretKey({ secretKey, keyFile }: Rotation): string {
  const again = "Stored data is being encrypted again.";
  switch (secretKey) {
    case "generated":
      return `Replaced the secret key in ${keyFile}. ${again}`;
    case "taken":
      return `The secret key is now the first in BATON_SECRET_KEY, so remove the others from it. ${again}`;
    case "kept":
      return `${again} The secret key was NOT replaced: for that, restart every coordinator with BATON_SECRET_KEY=NEW,OLD and run this again.`;
    default:
      return "Nothing is encrypted, because BATON_SECRET_KEY is not set.";
  }
}

export async function rotateKeys(): Promise<void> {
  const rotation = await connect().api.cluster.rotateKeys();
  print(describeSecretKey(rotation));
  if (rotation.replacedCa)
    print("Replaced the CA. Existing tokens keep working, and trust the old CA until you replace them.");
  print(
    rotation.natsNeedsRestart
      ? "Made new signing keys. NATS trusts the old ones until you restart it with a new `baton nats-config`."
      : "Replaced the signing keys.",
  );
  note("\nTake a new backup: earlier ones hold the old keys.");
}
