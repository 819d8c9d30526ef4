import { Argument, type Command, Option } from "commander";
import { databaseUrl } from "./stack.ts";

const services = (): Promise<typeof import("../stack/service/service.ts")> => import("../stack/service/service.ts");

const role = (): Argument =>
  new Argument("[command]", "what the service runs (default: join in a home that has only joined, else up)").choices([
    "up",
    "join",
  ]);
const passphrase = (help: string): Option =>
  new Option("--passphrase <text>", `${help}, or - to read it from stdin`).env("BATON_BACKUP_PASSPHRASE");
const systemHelp = "a systemd service of the machine instead of this user's";

function registerService(program: Command): void {
  const service = program.command("service").description("run up or join under systemd or launchd");
  service
    .command("install")
    .description("write the service's file, start it, and have it start by itself")
    .addArgument(role())
    .argument("[flags...]", "the flags of that command")
    .option("--system", systemHelp)
    .option("--print", "only print the file")
    .passThroughOptions()
    .action(async (given, args, flags) => {
      const { install, usualRole } = await services();
      const name = given ?? usualRole();
      // A wrong flag is better found now than in the service's log.
      const command = program.commands.find((candidate) => candidate.name() === name) as Command;
      const [unknown] = command.parseOptions(args).unknown;
      if (unknown)
        command.error(`error: baton ${name} has no option '${unknown}'. Flags of install go before '${name}'.`);
      await install(name, args, flags);
    });
  service
    .command("remove")
    .description("stop the service and remove its file; the data stays")
    .addArgument(role())
    .option("--system", systemHelp)
    .action(async (given, flags) => {
      const { remove, usualRole } = await services();
      await remove(given ?? usualRole(), flags);
    });
}

/** The commands that keep a cluster running, and keep its data. */
export function registerOperate(program: Command): void {
  program
    .command("backup")
    .description("save all of a cluster's data, while it runs")
    .argument("[file]", "where to save it, or - for stdout (default: a dated name)")
    .addOption(databaseUrl())
    .option("--offline", "read the embedded database of this home, which is stopped")
    .addOption(passphrase("encrypt it with this"))
    .option("--no-passphrase", "don't ask for one at a terminal")
    .action(async (file, flags) => (await import("../stack/backup/backup.ts")).backup(file, flags));
  program
    .command("restore")
    .description("fill an empty database from a backup")
    .argument("<file>", "from `baton backup`, or - for stdin")
    .addOption(databaseUrl())
    .addOption(passphrase("the one that it was encrypted with"))
    .action(async (file, flags) => (await import("../stack/backup/offline.ts")).restore(file, flags));
  program
    .command("keys")
    .description("look after the cluster's own keys")
    .command("rotate")
    .description("replace the secret key, the CA and the signing keys, while nodes stay joined")
    .action(async () => (await import("../client/cluster/keys.ts")).rotateKeys());
  registerService(program);
}
