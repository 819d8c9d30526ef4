import { counted, type EventOf, hasCode, type Loose, type Rewind, type RewindPlan, Say } from "@baton/protocol";
import {
  describeForkCopy,
  describeRewindLimits,
  describeTarget,
  describeTurnChanges,
  fileChangeVerbs,
  isNoChange,
  parseInput,
} from "@baton/transcript";
import type { ReactNode } from "react";
import { navigate } from "wouter/use-browser-location";
import { client, explain } from "../state/client.ts";
import { changeDraft, type Draft, noteInDraft, restoreDraft } from "../state/drafts.ts";
import { enqueue } from "../state/sending.ts";
import { confirm } from "../ui/Dialog.tsx";

const listedFiles = 2000;

function Plan({ plan }: { plan: RewindPlan }): ReactNode {
  const { rewound, files, fileCount } = plan;
  const unlisted = fileCount - Math.min(files.length, listedFiles);
  const summary = [
    rewound && `This returns ${describeTarget(rewound)}.`,
    ...describeTurnChanges(plan),
    rewound?.files && fileCount === 0 && "No file changes.",
  ];
  return (
    <>
      <p>{summary.filter(Boolean).join(" ")}</p>
      {fileCount > 0 && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a list that scrolls must be reachable by keyboard.
        <ul className="planned-files" aria-label="Files that change" tabIndex={0}>
          {files.slice(0, listedFiles).map(({ path, change }) => (
            <li key={path}>
              <small>{fileChangeVerbs[change]}</small> <span className="mono">{path}</span>
            </li>
          ))}
          {unlisted > 0 && <li>and {counted(unlisted, "more file")}</li>}
        </ul>
      )}
      {describeRewindLimits(plan).map((line) => (
        <small key={line}>{line}</small>
      ))}
    </>
  );
}

/** Says what would change, and asks. Resolves to whether the session was rewound. */
export async function rewind(sessionId: string, request: Loose<typeof Rewind>, action = "Rewind"): Promise<boolean> {
  let plan: RewindPlan;
  try {
    plan = await client.api.sessions.planRewind({ sessionId, rewind: request });
  } catch (error) {
    if (!hasCode(error, "no_history") || request.undo || request.scope === "files") throw error;
    const body = error.message.replace(/ --conversation.*/, "");
    const goesOn = await confirm({ title: "Leave the files as they are?", body, action: "Only the conversation" });
    return goesOn && rewind(sessionId, { ...request, scope: "conversation" }, action);
  }
  if (isNoChange(plan)) {
    noteInDraft(sessionId, "That would change nothing.");
    return false;
  }
  const title = request.undo ? "Undo the last rewind?" : "Rewind this session?";
  if (!request.confirmed && !(await confirm({ title, body: <Plan plan={plan} />, action }))) return false;
  changeDraft(sessionId, { note: undefined });
  await client.rewind(sessionId, { ...request, basis: plan.basis });
  return true;
}

/** Opens the fork. */
export async function fork(sessionId: string, turn?: number, copyDirectory = false): Promise<void> {
  try {
    navigate(`/s/${(await client.fork({ sessionId, turn, copyDirectory })).id}`);
  } catch (error) {
    if (copyDirectory || !hasCode(error, "needs_consent")) throw error;
    const { workspace = { dir: "", node: "" } } = await client.api.sessions.get({ sessionId });
    const body = `${describeForkCopy(workspace)} The fork works in that copy.`;
    if (await confirm({ title: "Copy this directory?", body, action: "Copy and fork" }))
      await fork(sessionId, turn, true);
  }
}

/** Goes back to just before a prompt, and sends `text` in its place. Resolves to false if the user backs out. */
export async function runAgain(
  { sessionId, seq, turn, attachments }: EventOf<"user_message">,
  text: string,
): Promise<boolean> {
  if (!(await rewind(sessionId, { turn, before: true }, "Rewind and run"))) return false;
  enqueue(
    { sessionId, session: { head: seq, agentCommands: [] } },
    { text, files: [] },
    { $case: "say", value: Say.create({ text, attachments }) },
  );
  return true;
}

/** `/rewind` and `/fork` ask in a dialog. False if the draft is neither. */
export function runHistoryCommand(sessionId: string, draft: Draft): boolean {
  if (!/^\s*\/(rewind|fork)(\s|$)/i.test(draft.text)) return false;
  const restore = (error: unknown): void => restoreDraft(sessionId, draft, explain(error));
  async function run(): Promise<void> {
    const input = parseInput(draft.text);
    const kind = "action" in input ? input.action.kind : undefined;
    if (kind?.$case === "rewind") await rewind(sessionId, kind.value);
    else if (kind?.$case === "fork") await fork(sessionId, kind.value.turn, kind.value.copyDirectory);
    else if ("reply" in input) noteInDraft(sessionId, input.reply);
  }
  run().catch(restore);
  return true;
}
