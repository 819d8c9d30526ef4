import type { Session } from "@baton/protocol";
import { ArrowDown, GitFork, PanelRight } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Link } from "wouter";
import { Composer } from "../composer/Composer.tsx";
import { Queue } from "../composer/Queue.tsx";
import { SessionSettings } from "../composer/settings.tsx";
import { runHistoryCommand } from "../history/actions.tsx";
import { Inspector } from "../inspector/Inspector.tsx";
import { MoveNotice, MovePicker } from "../nodes/MovePicker.tsx";
import { SessionMenu, titleOf } from "../sessions/SessionMenu.tsx";
import { rightTo, SessionRight, useCanAct, useCluster, useRightTo } from "../state/cluster.ts";
import type { Draft } from "../state/drafts.ts";
import { closeInspector, useInspector } from "../state/inspector.ts";
import { send } from "../state/sending.ts";
import { useSessionList } from "../state/session-list.ts";
import { type SessionLog, useLog, useSessionLog } from "../state/session-log.ts";
import { IconButton } from "../ui/buttons.tsx";
import { Missing, Page } from "../ui/Page.tsx";
import { useFollow } from "./follow.ts";
import { TaskPanel } from "./TaskPanel.tsx";
import { Transcript } from "./Transcript.tsx";
import { TranscriptFooter } from "./TranscriptFooter.tsx";
import { Unsent } from "./Unsent.tsx";

const placeholders = {
  interrupt: "Redirect the agent now…",
  steer: "Steer the agent after its current calls…",
  queue: "Queue a message for after this turn…",
};

function SessionView({ session, log }: { session: Session; log: SessionLog }): ReactNode {
  const { scroller, away, resume } = useFollow(useLog(log, ({ shownFrom }) => shownFrom));
  const tasks = useLog(log, (view) => view.tasks);
  const role = useCluster(({ status }) => status?.role);
  const right = useRightTo(session);
  const { id, state, busyMode, parentId, head } = session;
  function submit(draft: Draft): void {
    resume();
    if (!runHistoryCommand(id, draft))
      void send({ sessionId: id, session: { ...session, head: log.store.getState().head } }, draft);
  }
  return (
    <div className="conversation">
      <div className="stream" ref={scroller}>
        <section className="column" aria-label="Conversation">
          {session.forkedFrom && (
            <p className="aside">
              <GitFork />
              <Link href={`/s/${session.forkedFrom.sessionId}`}>
                Forked from turn {session.forkedFrom.turn} of another session
              </Link>
            </p>
          )}
          <Transcript log={log} />
          <TranscriptFooter session={session} log={log} />
          {head === 0 && state === "idle" && <p className="empty unless-followed">Send a message to begin.</p>}
        </section>
      </div>
      <div className="dock column">
        {away && <IconButton icon={ArrowDown} label="Jump to the latest" className="to-latest" onClick={resume} />}
        <TaskPanel tasks={tasks} />
        <MoveNotice session={session} />
        <Queue session={session} />
        {role === "viewer" && <p className="read-only">You are signed in as a viewer, and can only watch.</p>}
        {role && role !== "viewer" && right === "read" && (
          <p className="read-only">This session is {session.owner}'s, and you can only watch.</p>
        )}
        {right !== "read" && !parentId && (
          <Composer
            draftId={id}
            session={session}
            placeholder={state === "idle" ? "Reply, or type / for commands" : placeholders[busyMode]}
            onSend={submit}
          >
            {right === "own" && <SessionSettings session={session} />}
          </Composer>
        )}
      </div>
    </div>
  );
}

/** A session that could not be read yet still shows what was typed for it, and takes more. */
function OfflineView({ log }: { log: SessionLog }): ReactNode {
  return (
    <div className="conversation">
      <div className="stream">
        <section className="column" aria-label="Conversation">
          <Unsent log={log} />
        </section>
      </div>
      <div className="dock column">
        {useCanAct() && (
          <Composer
            draftId={log.id}
            placeholder="Reply"
            onSend={(draft): unknown => send({ sessionId: log.id }, draft)}
          />
        )}
      </div>
    </div>
  );
}

export function SessionPage({ id }: { id: string }): ReactNode {
  const log = useSessionLog(id);
  const session = useLog(log, (view) => view.session);
  const failure = useLog(log, (view) => view.failure);
  const connected = useLog(log, (view) => view.connected);
  const listed = useSessionList(({ sessions }) => (session ? undefined : sessions.find((each) => each.id === id)));
  const right = useCluster(({ status }) => (session ? rightTo(session, status) : "read"));
  const inspecting = useInspector(({ open }) => open);
  useEffect(() => closeInspector, []);
  if (failure) return <Missing message={failure} />;
  if (!session) {
    return (
      <Page title={listed ? titleOf(listed) : "Loading…"} connected={connected}>
        {!connected && <OfflineView log={log} />}
      </Page>
    );
  }
  const tools = (
    <>
      <MovePicker session={session} />
      <IconButton
        icon={PanelRight}
        label="Details"
        aria-pressed={inspecting}
        onClick={(): void => useInspector.setState({ open: !inspecting })}
      />
      {!session.parentId && <SessionMenu session={session} label="Session actions" />}
    </>
  );
  return (
    <SessionRight value={right}>
      <Page title={titleOf(session)} tools={tools} connected={connected}>
        <div className="split">
          <SessionView session={session} log={log} />
          {inspecting && <Inspector session={session} log={log} />}
        </div>
      </Page>
    </SessionRight>
  );
}
