import { isOutsideAgent } from "@baton/protocol";
import { KeyRound, Network } from "lucide-react";
import { type ReactNode, useEffect, useEffectEvent, useState } from "react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { Composer } from "../composer/Composer.tsx";
import { AgentPicker, EffortPicker, ModelPicker, PermissionPicker } from "../composer/settings.tsx";
import { UnsentMessage } from "../conversation/Unsent.tsx";
import { useCluster } from "../state/cluster.ts";
import { changeDraft, type Draft, draftOf, newChat, restoreDraft } from "../state/drafts.ts";
import { type Outgoing, unsent, useOutbox } from "../state/outbox.ts";
import { isStarting, send } from "../state/sending.ts";
import { useKept } from "../state/storage.ts";
import { Command } from "../ui/Output.tsx";
import { Page } from "../ui/Page.tsx";
import { type Choices, noChoices, Place, requestOf } from "./Place.tsx";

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

/** The chat that this page is starting: one that was left unsent, or else a new one. Opens it once it exists. */
function useNewChat(onCreated: () => void): { key: string; entries: Outgoing[] } {
  const [key] = useState(() => unsent().find(isStarting)?.sessionId ?? crypto.randomUUID());
  const entries = useOutbox().filter(({ start }) => start?.key === key);
  const sessionId = entries.find((entry) => !isStarting(entry))?.sessionId;
  const open = useEffectEvent((id: string) => {
    // Whatever was typed meanwhile belongs to the new session.
    restoreDraft(id, draftOf(newChat));
    changeDraft(newChat, { text: "", files: [] });
    onCreated();
    navigate(`/s/${id}`);
  });
  useEffect(() => {
    if (sessionId) open(sessionId);
  }, [sessionId]);
  return { key, entries };
}

export function Welcome(): ReactNode {
  const status = useCluster((cluster) => cluster.status);
  const [choices, keep] = useKept("choices", noChoices);
  const { key, entries } = useNewChat(() => keep());
  const choose = (change: Partial<Choices>): void => keep({ ...choices, ...change });
  const agent = choices.agent || (status?.agent ?? "");
  const toCome = { settings: { agent }, agentCommands: [] };
  const start = (draft: Draft): unknown =>
    send({ sessionId: key, start: { ...requestOf(choices), key }, session: toCome }, draft);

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
          {entries.length === 0 && <h2>What should we work on?</h2>}
          {entries.map((entry) => (
            <UnsentMessage key={entry.key} entry={entry} />
          ))}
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
