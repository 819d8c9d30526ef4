import { resolve } from "node:path";
import { limits, permissionLevels } from "@baton/protocol";
import { type Command, Option } from "commander";
import { durationMs, integer, labels, list, rules, url } from "../flags.ts";

export const databaseUrl = (): Option =>
  new Option("--database-url <url>", "use this Postgres instead of the embedded one").env("BATON_DATABASE_URL");

function withNodeFlags(command: Command, defaultKind: string): Command {
  return command
    .optionsGroup("The node:")
    .option("--name <name>", "its name in the cluster (default: the host name)")
    .addOption(
      new Option("--kind <kind>", `a person's computer, or a server (default: ${defaultKind})`).choices([
        "local",
        "server",
      ]),
    )
    .option("--label <key=value>", "a label that sessions can require; repeatable", labels)
    .option("--slots <n>", "turns that it runs at once (default: 16)", integer(1, limits.maxNodeSlots))
    .option("--root <dir>", "keep sessions within this directory; repeatable", (dir, earlier?: string[]) =>
      list(resolve(dir), earlier),
    )
    .addOption(new Option("--max-permissions <level>", "the most that a session may do").choices(permissionLevels))
    .option("--shared", "on a laptop or a member's machine: also run other users' sessions that name it")
    .option("--deny <rule>", "refuse calls like 'net(*.internal)' in every session here; repeatable", rules)
    .option("--trust-guests", "don't confine other users' sessions: they can then read all that this node can")
    .option("--ephemeral", "have the cluster forget it once it is offline")
    .option(
      "--drain-timeout <duration>",
      "how long it may take to hand sessions off at its end (default: 20s)",
      durationMs,
    );
}

/** The commands that run Baton's own services. */
export function registerStack(program: Command): void {
  const up = program
    .command("up")
    .description("run a coordinator, the web UI and a node on this machine")
    .option("--port <n>", "the one port of the cluster; 0 picks a free one", integer(0, 65535), 7420)
    .option("--listen <address>", "the address to listen on; any but loopback gets TLS", "127.0.0.1")
    .option("--public-url <url>", "the address by which others reach this coordinator", url("http", "https"))
    .option("--tls-cert <file>", "a PEM certificate to use instead of a generated one")
    .option("--tls-key <file>", "its private key")
    .option("--no-tls", "plain HTTP on any address, for a private hop behind a proxy; needs --public-url")
    .option("--public-ca <file>", 'the CA that tokens pin for the public URL, or "system" to pin none')
    .addOption(databaseUrl())
    .addOption(
      new Option("--nats-url <urls>", "use these NATS servers, comma-separated, instead of starting one")
        .argParser(url("nats", "tls"))
        .env("BATON_NATS_URL"),
    )
    .addOption(
      new Option("--no-login-link", "print no link that signs a browser in, for output that goes to a log").env(
        "BATON_NO_LOGIN_LINK",
      ),
    )
    .option("--no-node", "run no node here");
  withNodeFlags(up, "local").action(async (flags) => (await import("../stack/up.ts")).up(flags));

  const join = program
    .command("join")
    .description("run a node of a cluster on this machine")
    .argument("[token]", "from `baton node invite`, or BATON_JOIN_TOKEN; not needed once this home has joined")
    .addOption(
      new Option("--url <url>", "reach the cluster here, instead of at the invite's address")
        .argParser(url("http", "https"))
        .env("BATON_URL"),
    )
    .option("--nats-url <url>", "dial NATS directly instead of through the coordinator", url("nats", "tls"))
    .option("--reset", "forget the flags remembered from earlier runs");
  withNodeFlags(join, "server, or local on macOS").action(async (token, flags) =>
    (await import("../stack/join.ts")).join(token, flags),
  );

  program
    .command("nats-config")
    .description("print the config that an external NATS server needs")
    .addOption(databaseUrl())
    .option("--listen <host:port>", "where that server listens", "127.0.0.1:4222")
    .option("--data-dir <dir>", "a directory that it may write", "/var/lib/nats/baton")
    .option("--output <file>", "write it to this file instead")
    .option("--cluster <host:port>", "where it listens for the other servers of a NATS cluster")
    .option("--route <host:port>", "the --cluster address of a server; repeat it for each", list)
    .action(async (flags) => (await import("../stack/nats-config.ts")).printNatsConfig(flags));
}
