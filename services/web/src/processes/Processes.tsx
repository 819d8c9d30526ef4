import "./processes.css";
import type { Process, ProcessRef } from "@baton/protocol";
import { commandOf, stateOf } from "@baton/transcript";
import { type ReactNode, useEffect, useState } from "react";
import { client } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import type { TabProps } from "../state/inspector.ts";
import { Button } from "../ui/buttons.tsx";
import { type Loaded, useLoaded } from "../ui/hooks.ts";
import { Output } from "../ui/Output.tsx";

const pollMs = 1000;

/** A node sends no events between turns, so it is asked again a moment after each answer. */
function usePolled<Value>(load: (signal: AbortSignal) => Promise<Value>, version: unknown): Loaded<Value> {
  const [answers, setAnswers] = useState(0);
  const loaded = useLoaded((signal) => load(signal).finally(() => setAnswers((count) => count + 1)), version);
  const { reload } = loaded;
  useEffect(() => {
    const timer = answers > 0 ? setTimeout(reload, pollMs) : undefined;
    return (): void => clearTimeout(timer);
  }, [answers, reload]);
  return loaded;
}

function RecentOutput(process: ProcessRef): ReactNode {
  const { value } = usePolled((signal) => client.api.processes.read(process, { signal }), process.id);
  return value?.output.trim() && <Output text={value.output} live />;
}

function Row({ sessionId, process, canEnd }: { sessionId: string; process: Process; canEnd: boolean }): ReactNode {
  const { id, ending, isShell } = process;
  return (
    <li>
      <div className="process-head">
        <div>
          <code>{commandOf(process)}</code>
          <small>{stateOf(process)}</small>
        </div>
        {canEnd && !ending && (
          <Button
            aria-label={`End ${commandOf(process)}`}
            onClick={(): Promise<unknown> => client.api.processes.end({ sessionId, id })}
          >
            End
          </Button>
        )}
      </div>
      {!isShell && <RecentOutput sessionId={sessionId} id={id} />}
    </li>
  );
}

export default function Processes({ session }: TabProps): ReactNode {
  const { id: sessionId } = session;
  const canEnd = useCanAct();
  const { value, failure } = usePolled((signal) => client.api.processes.list({ sessionId }, { signal }), sessionId);
  if (failure) {
    return (
      <p className="empty" role="alert">
        {failure}
      </p>
    );
  }
  if (!value?.processes.length)
    return (
      value && <p className="empty">Nothing runs in the background. Ask the agent to start a server or a long job.</p>
    );
  return (
    <ul className="processes" aria-label="Background commands">
      {value.processes.map((process) => (
        <Row key={process.id} sessionId={sessionId} process={process} canEnd={canEnd} />
      ))}
    </ul>
  );
}
