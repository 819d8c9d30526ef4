import { isLoopbackUrl, type Node, type Node_State } from "@baton/protocol";
import { Bot, CircleCheck, CircleOff, CirclePause, Plus } from "lucide-react";
import type { ReactNode } from "react";
import { SessionLink } from "../sessions/SessionList.tsx";
import { attempt, client } from "../state/client.ts";
import { refreshCluster, useCanAct, useCluster } from "../state/cluster.ts";
import { useSessionList } from "../state/session-list.ts";
import { Button } from "../ui/buttons.tsx";
import { ask, confirm } from "../ui/Dialog.tsx";
import { dateTime } from "../ui/format.ts";
import { Command } from "../ui/Output.tsx";
import { Sheet } from "../ui/Page.tsx";
import { kindIcons } from "./NodeChip.tsx";

const listedSessions = 8;

const states: Record<Node_State, ReactNode> = {
  online: (
    <>
      <CircleCheck className="good" /> Online
    </>
  ),
  draining: (
    <>
      <CirclePause className="warn" /> Draining
    </>
  ),
  offline: (
    <>
      <CircleOff className="bad" /> Offline
    </>
  ),
};

const logins = { yes: ", logged in", no: ", not logged in", unknown: "" };

const change = (work: Promise<unknown>): Promise<void> => attempt(work).then(refreshCluster);

async function invite(): Promise<void> {
  const invitation = await attempt(client.api.nodes.invite());
  if (!invitation) return;
  const until = new Date(invitation.expiresAtMs).toLocaleTimeString([], { timeStyle: "short" });
  const body = (
    <>
      <p>Run this on the machine that should join. It works once, until {until}.</p>
      <Command text={`baton join ${invitation.token}`} />
      {isLoopbackUrl(useCluster.getState().status?.url ?? location.origin) && (
        <small>
          This cluster listens only on its own machine. For others to join, start it with{" "}
          <code>baton up --listen 0.0.0.0</code>.
        </small>
      )}
    </>
  );
  await ask({ title: "Invite a node", body });
}

async function remove(name: string): Promise<void> {
  const body = "It is cut off at once, and needs a new invite to come back. Its sessions go on elsewhere if they can.";
  if (await confirm({ title: `Remove ${name}?`, body, action: "Remove", danger: true })) {
    await change(client.api.nodes.remove({ name }));
  }
}

function NodeCard({ node }: { node: Node }): ReactNode {
  const { name, kind, state, labels, running, slots, os, version, lastSeenMs } = node;
  const sessions = useSessionList((list) => list.sessions).filter(
    (each) => each.node === name && each.state !== "idle",
  );
  const me = useCluster(({ status }) => status?.user);
  const role = useCluster(({ status }) => status?.role);
  const manages = role === "operator" || (role === "member" && node.owner === me);
  const lent = node.shared ? ", shared" : "";
  const owner = node.personal && (node.owner !== me || lent) && `${node.owner}'s${lent}`;
  const Icon = kindIcons[kind] ?? kindIcons.server;
  const { drain, undrain } = client.api.nodes;
  const seen = state === "offline" && lastSeenMs > 0 && `Last seen ${dateTime(lastSeenMs)}.`;
  return (
    <section className="card node" aria-label={name}>
      <header>
        <Icon />
        <div className="grow">
          <h2 className="clip">{name}</h2>
          <small>{[kind, owner, os, `v${version}`].filter(Boolean).join(" · ")}</small>
        </div>
        <span className="chip">{states[state] ?? state}</span>
      </header>
      <div className="load">
        <progress aria-label="Slots in use" value={running} max={slots} />
        <small>
          {running} of {slots} slots in use
        </small>
      </div>
      <div className="chips">
        {Object.entries(labels).map(([key, value]) => (
          <span key={key} className="chip mono">
            {key}={value}
          </span>
        ))}
        {node.agents.map(({ name, login }) => (
          <span key={name} className="chip">
            <Bot aria-label="Agent" /> {name}
            {logins[login]}
          </span>
        ))}
      </div>
      <div className="grow">
        {sessions.slice(0, listedSessions).map((session) => (
          <SessionLink key={session.id} session={session} />
        ))}
        {sessions.length > listedSessions && <small>and {sessions.length - listedSessions} more</small>}
        {sessions.length === 0 && <small>{seen || "No session is running here."}</small>}
      </div>
      {manages && (
        <div className="actions">
          {state === "online" && <Button onClick={(): Promise<void> => change(drain({ name }))}>Drain</Button>}
          {state === "draining" && <Button onClick={(): Promise<void> => change(undrain({ name }))}>Undrain</Button>}
          <Button onClick={(): Promise<void> => remove(name)}>Remove</Button>
        </div>
      )}
    </section>
  );
}

export default function NodesPage(): ReactNode {
  const status = useCluster((cluster) => cluster.status);
  const tools = useCanAct() && (
    <Button className="primary" onClick={invite}>
      <Plus /> Invite a node
    </Button>
  );
  const parts = { Database: status?.database, NATS: status?.nats, Model: status?.model };
  return (
    <Sheet title="Nodes" tools={tools}>
      {Object.entries(parts).map(
        ([name, health]) =>
          health?.ok === false && (
            <p key={name} className="tray note failed">
              {name}: {health.detail}
            </p>
          ),
      )}
      {status?.nodes.length === 0 && (
        <p className="empty">No machine has joined yet. Invite one, and sessions will run on it.</p>
      )}
      <div className="cards">
        {status?.nodes.map((node) => (
          <NodeCard key={node.name} node={node} />
        ))}
      </div>
    </Sheet>
  );
}
