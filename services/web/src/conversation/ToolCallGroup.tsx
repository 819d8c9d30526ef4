import { callIdOf, counted, type Pending } from "@baton/protocol";
import type { CallItem } from "@baton/transcript";
import { Layers } from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import { NodeChip } from "../nodes/NodeChip.tsx";
import { client } from "../state/client.ts";
import { useLog, useSessionLog } from "../state/session-log.ts";
import { Diff, DiffStat } from "../ui/Diff.tsx";
import { Disclosure, Toggle } from "../ui/Disclosure.tsx";
import { duration } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { Mark } from "../ui/Mark.tsx";
import { Output } from "../ui/Output.tsx";
import { Approval } from "./Approval.tsx";
import { Attachments } from "./Attachments.tsx";
import { type CallActivity, lookOf, patchOf, statusOf } from "./call-look.ts";
import { QuestionWizard } from "./QuestionWizard.tsx";
import { Transcript } from "./Transcript.tsx";

interface CallProps {
  call: CallItem;
  activity: CallActivity;
}

function CallLine({ call, activity, children }: CallProps & { children?: ReactNode }): ReactNode {
  const { icon: Icon, verb, argument } = lookOf(call);
  const status = statusOf(call, activity);
  const { result } = call;
  const patch = patchOf(call, result);
  const unusual = result && (result.backgroundId || (result.status !== "success" && result.status !== "error"));
  return (
    <>
      <Icon />
      <span className="verb">{verb}</span>
      <span className={call.subagent || call.question ? "argument" : "argument mono"}>{argument}</span>
      {children}
      {patch && <DiffStat patch={patch} />}
      {unusual && <small aria-hidden>{status.label}</small>}
      {!unusual && result && result.durationMs > 0 && <small>{duration(result.durationMs)}</small>}
      <Mark {...status} />
    </>
  );
}

function describeInput({ name, input = {} }: CallItem): string {
  const { command, ...rest } = input;
  const plain = name === "bash" && typeof command === "string" && Object.keys(rest).length === 0;
  return plain ? command : JSON.stringify(input, null, 2);
}

function CallDetails({ call }: { call: CallItem }): ReactNode {
  const { result, liveOutput, sessionId, name } = call;
  const patch = patchOf(call, result);
  const output = result?.output ?? liveOutput;
  return (
    <div className="details">
      {patch && <Diff patch={patch} />}
      <Disclosure className="part" open={!patch} summary={`Input to ${name}`}>
        <Output text={describeInput(call)} />
      </Disclosure>
      {output && (
        <Disclosure className="part" open={!patch} summary="Output">
          <Output text={output} live={!result} />
        </Disclosure>
      )}
      {result && <Attachments sessionId={sessionId} list={result.images} />}
    </div>
  );
}

const ToolCallRow = memo(({ call, activity }: CallProps) => {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Toggle open={open} onToggle={setOpen}>
        <CallLine call={call} activity={activity} />
      </Toggle>
      {open && <CallDetails call={call} />}
      {!open && call.liveOutput && (
        <div className="details">
          <Output text={call.liveOutput} live />
        </div>
      )}
    </>
  );
});

const SubagentToolRow = memo(({ call, activity, childId }: CallProps & { childId: string }) => {
  const [open, setOpen] = useState(false);
  const ended = call.result !== undefined;
  const log = useSessionLog(childId, open || !ended);
  const watched = useLog(log, ({ session }) => session?.node);
  const failure = useLog(log, (view) => view.failure);
  const { value: stored } = useLoaded(() => client.api.sessions.get({ sessionId: childId }), ended);
  const node = (ended && stored?.node) || watched;
  return (
    <>
      <Toggle open={open} onToggle={setOpen}>
        <CallLine call={call} activity={activity}>
          {node && <NodeChip name={node} />}
        </CallLine>
      </Toggle>
      {open && (
        <div className="subagent-transcript">
          {failure ? <Output text={call.result?.output ?? failure} /> : <Transcript log={log} nested />}
        </div>
      )}
    </>
  );
});

const isFor = ({ callId, sessionId, subagent }: CallItem, pending: Pending): boolean =>
  pending.sessionId === subagent?.childId || (pending.sessionId === sessionId && callIdOf(pending.callId) === callId);

interface GroupProps {
  calls: CallItem[];
  activity: CallActivity;
  /** What the session and its subagents wait for. */
  pending: readonly Pending[];
}

function Group({ calls, activity, pending }: GroupProps): ReactNode {
  const [open, setOpen] = useState(true);
  const failed = calls.filter(({ result }) => result?.status === "error").length;
  const unfinished = calls.find(({ result }) => !result);
  return (
    <div className="calls">
      {calls.length > 1 && (
        <Toggle open={open} onToggle={setOpen}>
          <Layers />
          <span className="argument">
            {counted(calls.length, "tool call")}
            {failed > 0 && `, ${failed} failed`}
          </span>
          {!open && unfinished && <Mark {...statusOf(unfinished, activity)} />}
        </Toggle>
      )}
      {calls.map((call) => {
        const waits = call.result ? [] : pending.filter((waiting) => isFor(call, waiting));
        const props = { call, activity: waits.length > 0 ? ("waiting" as const) : activity };
        return (
          <div key={call.seq} className={call.subagent ? "call subagent" : "call"} hidden={!open && waits.length === 0}>
            {call.subagent ? (
              <SubagentToolRow {...props} childId={call.subagent.childId} />
            ) : (
              <ToolCallRow {...props} />
            )}
            {waits.map((waiting) =>
              waiting.kind === "question" ? (
                <QuestionWizard key={waiting.callId} pending={waiting} />
              ) : (
                <Approval key={waiting.callId} pending={waiting} />
              ),
            )}
          </div>
        );
      })}
    </div>
  );
}

export const ToolCallGroup = memo(
  Group,
  (a, b) =>
    a.activity === b.activity &&
    a.pending === b.pending &&
    a.calls.length === b.calls.length &&
    a.calls.every((call, index) => call === b.calls[index]),
);
