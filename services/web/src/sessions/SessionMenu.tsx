import type { Session, Update } from "@baton/protocol";
import { CircleStop, Folder, Pencil, Pin, PinOff, Trash2, Users } from "lucide-react";
import type { ReactNode } from "react";
import { navigate } from "wouter/use-browser-location";
import { act, attempt, client } from "../state/client.ts";
import { useCluster, useRightTo } from "../state/cluster.ts";
import { changeDraft } from "../state/drafts.ts";
import { useSessionList } from "../state/session-list.ts";
import { ask, confirm } from "../ui/Dialog.tsx";
import { Menu } from "../ui/Menu.tsx";
import { share } from "./sharing.tsx";

export const titleOf = ({ title }: Session): string => title || "Untitled chat";

const update = ({ id }: Session, value: Partial<Update>): Promise<boolean> => act(id, { $case: "update", value });

async function rename(session: Session): Promise<void> {
  const title = await ask({ title: "Rename", action: "Rename", field: { label: "Title", value: session.title } });
  if (title !== undefined) await update(session, { title });
}

async function file(session: Session): Promise<void> {
  const folders = new Set(useSessionList.getState().sessions.map(({ folder }) => folder));
  const folder = await ask({
    title: "Move to a folder",
    body: "Pick a folder or name a new one. Leave it empty for none.",
    action: "Move",
    field: { label: "Folder", value: session.folder, suggestions: [...folders].filter(Boolean) },
  });
  if (folder !== undefined) await update(session, { folder });
}

async function remove(session: Session): Promise<void> {
  const body = `“${titleOf(session)}” will be deleted for good, with its scratch files. Your own directories are left alone.`;
  if (!(await confirm({ title: "Delete this session?", body, action: "Delete", danger: true }))) return;
  if (!(await attempt(client.api.sessions.delete({ sessionId: session.id })))) return;
  changeDraft(session.id, { text: "", files: [] });
  if (location.pathname === `/s/${session.id}`) navigate("/", { replace: true });
}

export function SessionMenu({ session, label }: { session: Session; label: string }): ReactNode {
  const { pinned } = session;
  const isOwn = useRightTo(session) === "own";
  const manages = useCluster(({ status }) => status?.role === "operator");
  const deletion = { icon: Trash2, label: "Delete", danger: true, run: (): unknown => remove(session) };
  if (!isOwn) {
    const stop = { icon: CircleStop, label: "Stop", run: (): unknown => act(session.id, { $case: "stop", value: {} }) };
    return manages && <Menu label={label} items={session.state === "idle" ? [deletion] : [stop, deletion]} />;
  }
  return (
    <Menu
      label={label}
      items={[
        {
          icon: pinned ? PinOff : Pin,
          label: pinned ? "Unpin" : "Pin",
          run: () => update(session, { pinned: !pinned }),
        },
        { icon: Pencil, label: "Rename", run: () => rename(session) },
        { icon: Folder, label: "Move to a folder", run: () => file(session) },
        { icon: Users, label: "Share", run: () => share(session) },
        deletion,
      ]}
    />
  );
}
