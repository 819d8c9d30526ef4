import { Token_Role } from "@baton/protocol";
import { type Command, Option } from "commander";
import { durationMs, integer, positiveDurationMs } from "../flags.ts";
import { registerUsers } from "./users.ts";

const nodes = (): Promise<typeof import("../client/cluster/nodes.ts")> => import("../client/cluster/nodes.ts");
const access = (): Promise<typeof import("../client/cluster/access.ts")> => import("../client/cluster/access.ts");

function registerNodes(program: Command): void {
  const node = program.command("node").description("invite, list, drain and remove nodes");
  node
    .command("invite")
    .description("print the command that joins another machine")
    .option("--quiet", "print the token alone")
    .option("--uses <n>", "how many nodes may join with it (default: 1)", integer(1, 1_000_000))
    .option("--ttl <duration>", "how long it lasts (default: 10m)", positiveDurationMs)
    .action(async (flags) => (await nodes()).invite(flags));
  node
    .command("list")
    .description("every node, with its state and load")
    .option("--json", "print JSON")
    .action(async (flags) => (await nodes()).listNodes(flags));
  node
    .command("show <name>")
    .description("one node's limits and sessions")
    .option("--json", "print JSON")
    .action(async (name, flags) => (await nodes()).showNode(name, flags));
  node
    .command("drain <name>")
    .description("hand its sessions to other nodes, and give it no new turns")
    .option("--deadline <duration>", "end commands that still run after this long (default: 5m)", durationMs)
    .action(async (name, flags) => (await nodes()).drainNode(name, flags));
  node
    .command("undrain <name>")
    .description("give it turns again")
    .action(async (name) => (await nodes()).undrainNode(name));
  node
    .command("remove <name>")
    .description("cut it off from the cluster at once")
    .option("-y, --yes", "don't ask")
    .action(async (name, flags) => (await nodes()).removeNode(name, flags));
}

function registerAccess(program: Command): void {
  const token = program.command("token").description("create, list and revoke tokens for other machines and scripts");
  token
    .command("create [name]")
    .description("print a new token of yours")
    .addOption(
      new Option("--role <role>", "a viewer can change nothing; join only lets nodes join (default: your own)").choices(
        Object.values(Token_Role),
      ),
    )
    .option("--expires <duration>", "end it after this long, such as 12h or 90d", positiveDurationMs)
    .option("--quiet", "print no advice")
    .option("--json", "print JSON")
    .action(async (name, flags) => (await access()).createToken(name, flags));
  token
    .command("list")
    .description("your tokens, or for an operator everyone's, without their secrets")
    .option("--json", "print JSON")
    .action(async (flags) => (await access()).listTokens(flags));
  token
    .command("revoke <name-or-id>")
    .description("end a token at once")
    .action(async (id) => (await access()).revokeToken(id));

  program
    .command("login")
    .description("use a cluster that runs on another machine")
    .argument("<token>", "from `baton user add` or `baton token create`, or - for stdin")
    .action(async (given) => (await access()).login(given));
  program
    .command("open")
    .description("print a link that signs a browser in, and open it")
    .option("--qr", "show it as a QR code, for a phone")
    .action(async (flags) => (await access()).openInBrowser(flags));
}

/** The commands that look after a running cluster. */
export function registerCluster(program: Command): void {
  program
    .command("status")
    .description("check the coordinator, database, NATS, model and nodes")
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../client/cluster/status.ts")).status(flags));
  registerNodes(program);
  registerUsers(program);
  registerAccess(program);
}
