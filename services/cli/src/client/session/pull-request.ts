import { connect } from "@baton/client";
import { type Event, PullRequest } from "@baton/protocol";
import { describeStatusEvent } from "@baton/transcript";
import { type JsonFlag, note, print, printJson } from "../output/output.ts";
import { Printer } from "../turn/printer.ts";

export async function openPullRequest(
  id: string,
  { json, repoSecret }: JsonFlag & { repoSecret?: string },
): Promise<void> {
  const printer = new Printer({ replies: process.stderr, notes: process.stderr, live: false, onlooker: false });
  const onEvent = (event: Event): void => void (event.seq === 0 && printer.show(event));
  const pushed = await connect()
    .pullRequest(id, { secret: repoSecret, onEvent })
    .finally(() => printer.end());
  if (json) return printJson(pushed ? PullRequest.create(pushed) : null);
  if (!pushed) return note("No file has changed, so nothing was pushed.");
  if (!pushed.url || pushed.closed) note(describeStatusEvent(pushed));
  if (pushed.url) print(pushed.url);
}
