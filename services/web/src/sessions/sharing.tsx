import type { Session, Share } from "@baton/protocol";
import { Users, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { client } from "../state/client.ts";
import { useCluster } from "../state/cluster.ts";
import { IconButton } from "../ui/buttons.tsx";
import { ask, askForm } from "../ui/Dialog.tsx";
import { Field, SelectField } from "../ui/Field.tsx";
import { Mark } from "../ui/Mark.tsx";
import { type Column, Table } from "../ui/Table.tsx";

const { sessions, users } = client.api;
const nameOf = (user: string): string => (user === "*" ? "Everyone" : user);

export function ShareMark({ session: { owner, shares } }: { session: Session }): ReactNode {
  const me = useCluster(({ status }) => status?.user);
  if (shares.length === 0) return null;
  const label =
    owner === me ? `Shared with ${shares.map(({ user }) => nameOf(user)).join(", ")}` : `Shared by ${owner}`;
  return <Mark icon={Users} label={label} />;
}

function Shares({ session }: { session: Session }): ReactNode {
  const [shares, setShares] = useState(session.shares);
  async function end(user: string): Promise<void> {
    await sessions.unshare({ sessionId: session.id, user });
    setShares((all) => all.filter((share) => share.user !== user));
  }
  const columns: Column<Share>[] = [
    { title: "Shared with", cell: ({ user }) => nameOf(user) },
    { title: "Can", cell: ({ write }) => (write ? "Read and write" : "Read") },
    {
      title: "Actions",
      kind: "actions",
      cell: ({ user }) => (
        <IconButton icon={X} label={`Stop sharing with ${nameOf(user)}`} onClick={(): unknown => end(user)} />
      ),
    },
  ];
  return <Table label="Shares" columns={columns} rows={{ value: shares }} keyOf={({ user }): string => user} />;
}

export async function share(session: Session): Promise<void> {
  const others = (await users.list()).users.filter(({ name, leaving }) => name !== session.owner && !leaving);
  const receipt = await askForm({
    title: "Share",
    body: <Shares session={session} />,
    action: "Share",
    fields: (
      <>
        <SelectField name="user" label="With">
          {[...others.map(({ name }) => name), "*"].map((user) => (
            <option key={user} value={user}>
              {nameOf(user)}
            </option>
          ))}
        </SelectField>
        <Field
          name="write"
          type="checkbox"
          label="They can also write"
          hint="They can then run any command that the session can. On your own machine, that is any command as you."
        />
      </>
    ),
    submit: (text) => sessions.share({ sessionId: session.id, user: text("user"), write: text("write") !== "" }),
  });
  if (receipt) await ask({ title: "Shared", body: receipt.message });
}
