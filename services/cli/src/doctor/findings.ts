import type { MachineFacts } from "@baton/executor";
import { type ClusterFacts, version } from "@baton/protocol";
import prettyBytes from "pretty-bytes";

export interface Finding {
  subject: string;
  /** With a warning, sessions run but some feature doesn't. */
  verdict: "ok" | "warning" | "problem";
  /** What was found and, unless it is ok, what to do. */
  detail: string;
}

export interface Facts extends MachineFacts {
  home: string;
  /** Such as "2.39.5". Undefined if git is not installed. */
  git: string | undefined;
  freeBytes: number;
  /** From this home's own config. */
  model: string | undefined;
  /** Undefined if this home has joined none. `skewMs` is how far this machine's clock is ahead. */
  cluster: (ClusterFacts & { url: string; skewMs: number }) | Error | undefined;
}

type Verdict = [Finding["verdict"], string];

const isOlder = (a: string, b: string): boolean => a.localeCompare(b, "en", { numeric: true }) < 0;
/** `git merge-tree --write-tree`, with which a push keeps what others have added to its branch. */
const leastGit = "2.38";
const leastFreeBytes = 1e9;
/** More than this shows in timelines, since each record has the time of the machine that wrote it. */
const mostSkewMs = 2000;

function judgeGit({ git }: Facts): Verdict {
  if (!git) return ["warning", "Not installed. Install git for --repo, --pr, and commits that follow a session home."];
  return isOlder(git, leastGit) ? ["warning", `${git}. Upgrade to ${leastGit} or later for --pr.`] : ["ok", git];
}

function judgeSandbox({ hasSandbox }: Facts): Verdict {
  if (hasSandbox) return ["ok", "Commands can be confined."];
  const advice = "On Linux, install bubblewrap and util-linux, and allow unprivileged user namespaces.";
  return ["warning", `None, so this node takes no \`sandboxed\` session and none of a member's. ${advice}`];
}

function judgeAgents({ agents }: Facts): Verdict {
  if (agents.length === 0) return ["ok", "Only Baton's own. `baton agent install claude` adds another."];
  const names = agents.map(({ name }) => name).join(", ");
  const logins = agents.filter(({ login }) => login === "no").map(({ name }) => `\`baton agent login ${name}\``);
  return logins.length > 0 ? ["warning", `${names}. Run ${logins.join(" and ")}, or pass --model.`] : ["ok", names];
}

function judgeDisk({ freeBytes, home }: Facts): Verdict {
  const found = `${prettyBytes(freeBytes)} free in ${home}.`;
  return freeBytes < leastFreeBytes ? ["problem", `${found} Make room, or set BATON_HOME elsewhere.`] : ["ok", found];
}

function judgeCluster({ cluster }: Facts): Verdict {
  if (!cluster) return ["problem", "This home has joined none. Run `baton up`, or `baton join` with an invite."];
  if (cluster instanceof Error) return ["problem", cluster.message];
  const found = `Baton ${cluster.version} at ${cluster.url}.`;
  if (cluster.version === version) return ["ok", found];
  return [
    "warning",
    `${found} This is ${version}: upgrade ${isOlder(version, cluster.version) ? "it" : "the cluster"}.`,
  ];
}

function judgeModel({ cluster, model, agents }: Facts): Verdict {
  const chosen = (!(cluster instanceof Error) && cluster?.model) || model;
  if (chosen) return ["ok", chosen];
  const advice = "None is set. Give `baton up` ANTHROPIC_API_KEY or OPENAI_API_KEY, or set `model` in its config.yaml.";
  return [agents.some(({ login }) => login !== "no") ? "warning" : "problem", advice];
}

function judgeClock({ cluster }: Facts): Verdict | undefined {
  if (!cluster || cluster instanceof Error) return undefined;
  if (Math.abs(cluster.skewMs) <= mostSkewMs) return ["ok", "In step with the cluster's."];
  const skew = `${Math.round(Math.abs(cluster.skewMs) / 1000)} s ${cluster.skewMs > 0 ? "ahead of" : "behind"}`;
  return ["warning", `${skew} the cluster's, which skews timelines. Turn on network time on both machines.`];
}

const judges = {
  Cluster: judgeCluster,
  Model: judgeModel,
  Agents: judgeAgents,
  Git: judgeGit,
  Sandbox: judgeSandbox,
  Clock: judgeClock,
  Disk: judgeDisk,
};

export function findingsOn(facts: Facts): Finding[] {
  return Object.entries(judges).flatMap(([subject, judge]) => {
    const [verdict, detail = ""] = judge(facts) ?? [];
    return verdict ? [{ subject, verdict, detail }] : [];
  });
}
