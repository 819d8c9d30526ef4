import { type CreateRequest, isOutsideAgent, type Loose, type Workspace_Kind } from "@baton/protocol";
import { parseInput } from "@baton/transcript";
import { FolderOpen, KeyRound, Network, Server } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { Composer } from "../composer/Composer.tsx";
import { AgentPicker, EffortPicker, ModelPicker, PermissionPicker } from "../composer/settings.tsx";
import { Bubble } from "../conversation/messages.tsx";
import { client, explain } from "../state/client.ts";
import { useCluster, useNodes } from "../state/cluster.ts";
import { changeDraft, type Draft, draftOf, newChat, restoreDraft } from "../state/drafts.ts";
import { send } from "../state/outbox.ts";
import { useSessionList } from "../state/session-list.ts";
import { Picker } from "../ui/buttons.tsx";
import { Command } from "../ui/Output.tsx";
import { Page } from "../ui/Page.tsx";

type Kind = Exclude<Workspace_Kind, "shared">;

const workspaces: Record<Kind, [name: string, about: string]> = {
  scratch: ["Scratch workspace", "empty, and follows the session to any node"],
  fixed: ["A directory", "on one node, never copied"],
  portable: ["A portable directory", "copied into the cluster, so work can go on elsewhere"],
};

interface Choices {
  node: string;
  /** That node and no other. */
  only: boolean;
  kind: Kind;
  dir: string;
  agent: string;
  model: string;
  effort: string;
  permissions: string;
}

function requestOf({ node, only, kind, dir, agent, model, effort, permissions }: Choices): Loose<typeof CreateRequest> {
  return {
    settings: { agent, model, effort, permissions },
    placement: only ? { node } : { preferNode: node },
    workspace: kind === "scratch" ? {} : { kind, node, dir: dir.trim() },
  };
}

function Place({ choices, choose }: { choices: Choices; choose(change: Partial<Choices>): void }): ReactNode {
  const { node, only, kind, dir } = choices;
  const nodes = useNodes();
  const usable = nodes.filter(({ state }) => state === "online");
  const likeliest = (usable.find((each) => each.kind === "local") ?? usable[0])?.name ?? "";
  const options = (mode: string): ReactNode =>
    nodes.map(({ name, state }) => (
      <option key={name} value={`${mode} ${name}`}>
        {state === "online" ? name : `${name} (${state})`}
      </option>
    ));
  const used = useSessionList
    .getState()
    .sessions.flatMap(({ workspace }) => (workspace?.node === node ? workspace.dir : []));
  return (
    <div className="place">
      <Picker
        icon={Server}
        label="Node"
        shown={node ? `${only ? "Only on" : "Start on"} ${node}` : "Any node"}
        value={node && `${only ? "only" : "prefer"} ${node}`}
        onPick={(value): void => choose({ only: value.startsWith("only"), node: value.replace(/^\w+ /, "") })}
      >
        {kind === "scratch" && <option value="">Any node</option>}
        <optgroup label="Start on">{options("prefer")}</optgroup>
        <optgroup label="Only on">{options("only")}</optgroup>
      </Picker>
      <Picker
        icon={FolderOpen}
        label="Workspace"
        shown={workspaces[kind][0]}
        value={kind}
        onPick={(picked): void =>
          choose({ kind: picked as Kind, node: picked === "scratch" ? node : node || likeliest })
        }
      >
        {Object.entries(workspaces).map(([value, [name, about]]) => (
          <option key={value} value={value}>
            {name}: {about}
          </option>
        ))}
      </Picker>
      {kind !== "scratch" && (
        <input
          type="text"
          aria-label="Directory"
          placeholder={`/full/path on ${node || "the node"}`}
          list="directories"
          value={dir}
          onChange={(event): void => choose({ dir: event.target.value })}
        />
      )}
      <datalist id="directories">
        {[...new Set([...used, ...(nodes.find(({ name }) => name === node)?.roots ?? [])])].map((path) => (
          <option key={path} value={path} />
        ))}
      </datalist>
    </div>
  );
}

function ModelSetUp({ advice }: { advice: string }): ReactNode {
  return (
    <section className="card set-up" aria-label="Set up a model">
      <h3>
        <KeyRound /> Set up a model first
      </h3>
      <p>{advice}</p>
      <Command text="ANTHROPIC_API_KEY=your-key baton up" />
      <Command text="OPENAI_API_KEY=your-key baton up" />
      <small>The key stays on that machine. This page notices when the model is there.</small>
    </section>
  );
}

export function Welcome(): ReactNode {
  const status = useCluster((cluster) => cluster.status);
  const [choices, setChoices] = useState<Choices>({
    node: "",
    only: false,
    kind: "scratch",
    dir: "",
    agent: "",
    model: "",
    effort: "",
    permissions: "",
  });
  const [starting, setStarting] = useState<Draft>();
  const choose = (change: Partial<Choices>): void => setChoices((earlier) => ({ ...earlier, ...change }));
  const agent = choices.agent || (status?.agent ?? "");
  const toCome = { settings: { agent }, agentCommands: [] };

  async function start(draft: Draft): Promise<void> {
    if (starting) return restoreDraft(newChat, draft);
    try {
      const input = parseInput(draft.text, toCome);
      if ("reply" in input) return changeDraft(newChat, { note: { text: input.reply, failed: false } });
      setStarting(draft);
      const { id } = await client.create(requestOf(choices));
      // Whatever was typed meanwhile belongs to the new session.
      changeDraft(id, draftOf(newChat));
      changeDraft(newChat, { text: "", files: [] });
      void send(id, draft, 0, toCome);
      navigate(`/s/${id}`);
    } catch (error) {
      setStarting(undefined);
      restoreDraft(newChat, draft, explain(error));
    }
  }

  if (!status) return <Page title="New chat" />;
  if (status.role === "viewer") {
    return (
      <Page title="Sessions">
        <p className="empty">You are signed in as a viewer. Pick a session from the list to watch it.</p>
      </Page>
    );
  }
  return (
    <Page title="New chat">
      <div className="welcome">
        <div className="column">
          {starting ? <Bubble text={starting.text} /> : <h2>What should we work on?</h2>}
          {status.model?.ok === false && !choices.model && !isOutsideAgent(agent) && (
            <ModelSetUp advice={status.model.detail} />
          )}
          {!status.nodes.some(({ state }) => state === "online") && (
            <p className="tray note">
              <Network />
              <span>
                No node is online, so a chat would wait for one. <Link href="/nodes">Add a node</Link>
              </span>
            </p>
          )}
          <Composer draftId={newChat} session={toCome} placeholder="Describe a task, or ask a question" onSend={start}>
            <PermissionPicker value={choices.permissions} onPick={(permissions): void => choose({ permissions })} />
            <AgentPicker value={agent} onPick={(agent): void => choose({ agent, model: "" })} />
            <ModelPicker agent={agent} value={choices.model} onPick={(model): void => choose({ model })} />
            <EffortPicker agent={agent} value={choices.effort} onPick={(effort): void => choose({ effort })} />
          </Composer>
          <Place choices={choices} choose={choose} />
        </div>
      </div>
    </Page>
  );
}
