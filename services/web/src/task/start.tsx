import { navigate } from "wouter/use-browser-location";
import { client } from "../state/client.ts";
import { askForm } from "../ui/Dialog.tsx";
import { RunFields, readRunFields } from "./RunFields.tsx";

/** Asks for a task, starts it, and opens its session. */
export async function startTask(): Promise<void> {
  const sessionId = await askForm({
    title: "Start a task",
    action: "Start",
    fields: <RunFields />,
    async submit(text): Promise<string | undefined> {
      for await (const event of client.run(readRunFields(text))) return event.sessionId;
      return undefined;
    },
  });
  if (sessionId) navigate(`/s/${sessionId}`);
}
