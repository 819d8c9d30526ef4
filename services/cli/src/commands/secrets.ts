import type { Command } from "commander";

const secrets = (): Promise<typeof import("../client/cluster/secrets.ts")> => import("../client/cluster/secrets.ts");

export function registerSecrets(program: Command): void {
  const secret = program
    .command("secret")
    .description("set, list and remove the values that --secret gives to commands");
  secret
    .command("set <name>")
    .description("store a value, which is asked for or read from stdin")
    .option("--share", "let every user's sessions use it (operators)")
    .option("--no-share", "stop sharing it")
    .option("--unmasked", "don't hide it in output; outside agents get only these")
    .action(async (name, flags) => (await secrets()).setSecret(name, flags));
  secret
    .command("list")
    .description("your secrets and the shared ones, without their values")
    .option("--json", "print JSON")
    .action(async (flags) => (await secrets()).listSecrets(flags));
  secret
    .command("remove <name>")
    .description("delete a secret")
    .action(async (name) => (await secrets()).removeSecret(name));
}
