import type { Token_Role, User } from "@baton/protocol";
import { KeyRound, List, Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import { SessionLink } from "../sessions/SessionList.tsx";
import { client } from "../state/client.ts";
import { useCluster } from "../state/cluster.ts";
import { IconButton } from "../ui/buttons.tsx";
import { ask, askForm } from "../ui/Dialog.tsx";
import { Field, SelectField } from "../ui/Field.tsx";
import { dateTime } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { PartHeading } from "../ui/PartHeading.tsx";
import { type Column, Table } from "../ui/Table.tsx";
import { showToken } from "./show-token.tsx";

const { users, sessions } = client.api;

async function add(): Promise<void> {
  const fields = (
    <>
      <Field name="name" label="Name" required />
      <SelectField name="role" label="Role">
        <option value="member">Member: runs sessions</option>
        <option value="operator">Operator: also manages the cluster</option>
        <option value="viewer">Viewer: reads what is shared</option>
      </SelectField>
    </>
  );
  const token = await askForm({
    title: "Add a user",
    action: "Add",
    fields,
    submit: (text) => users.add({ name: text("name").trim(), role: text("role") as Token_Role }),
  });
  if (token) await showToken(token);
}

async function reset(name: string): Promise<void> {
  const body = "All their tokens and chats end, and their own machines must join again. They get one new token.";
  const token = await askForm({
    title: `Reset ${name}?`,
    body,
    action: "Reset",
    danger: true,
    submit: () => users.reset({ name }),
  });
  if (token) await showToken(token);
}

async function remove(name: string, everyone: readonly User[]): Promise<void> {
  const heirs = everyone.filter((user) => user.name !== name && user.role !== "viewer" && !user.leaving);
  const removal = await askForm({
    title: `Remove ${name}?`,
    body: "Their access ends, their machines are cut off, and their sessions stop.",
    action: "Remove",
    danger: true,
    fields: (
      <SelectField name="heir" label="Give their sessions to" defaultValue={useCluster.getState().status?.user}>
        {heirs.map((user) => (
          <option key={user.name}>{user.name}</option>
        ))}
      </SelectField>
    ),
    submit: (text) => users.remove({ name, heir: text("heir") }),
  });
  if (removal) await ask({ title: `Removed ${name}`, body: removal.message });
}

/** An operator's sidebar, like anyone's, lists only their own and shared sessions. */
async function showSessions(owner: string): Promise<void> {
  const page = await sessions.list({ owner, limit: 50 });
  const body = (
    // biome-ignore lint/a11y/useKeyWithClickEvents: Enter on a link is a click too
    <ul onClick={({ currentTarget }): void => currentTarget.closest("dialog")?.close()}>
      {page.sessions.map((session) => (
        <li key={session.id}>
          <SessionLink session={session} />
        </li>
      ))}
    </ul>
  );
  await ask({ title: `${owner}'s recent sessions`, body: page.sessions.length > 0 ? body : "There are none." });
}

export function Users(): ReactNode {
  const me = useCluster(({ status }) => status?.user);
  const manages = useCluster(({ status }) => status?.role === "operator");
  const rows = useLoaded(async () => (await users.list()).users);
  const actions = ({ name }: User): ReactNode =>
    name !== me && (
      <>
        <IconButton icon={List} label={`Sessions of ${name}`} onClick={(): unknown => showSessions(name)} />
        <IconButton icon={KeyRound} label={`Reset ${name}`} onClick={(): unknown => reset(name)} />
        <IconButton
          icon={Trash2}
          label={`Remove ${name}`}
          onClick={(): unknown => remove(name, rows.value ?? []).then(rows.reload)}
        />
      </>
    );
  const columns: Column<User>[] = [
    { title: "Name", cell: ({ name }) => (name === me ? `${name} (you)` : name) },
    { title: "Role", cell: ({ role, leaving }) => (leaving ? "half removed" : role) },
    { title: "Added", cell: ({ createdAtMs }) => dateTime(createdAtMs) },
  ];
  if (manages) columns.push({ title: "Actions", kind: "actions", cell: actions });
  return (
    <>
      <PartHeading title="Users" action={manages && "Add a user"} onAdd={(): unknown => add().then(rows.reload)} />
      <Table label="Users" columns={columns} rows={rows} keyOf={({ name }): string => name} />
    </>
  );
}
