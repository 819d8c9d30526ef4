import type { Token } from "@baton/protocol";
import { Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import { client } from "../state/client.ts";
import { useCluster } from "../state/cluster.ts";
import { IconButton } from "../ui/buttons.tsx";
import { askForm } from "../ui/Dialog.tsx";
import { Field } from "../ui/Field.tsx";
import { dateTime } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { PartHeading } from "../ui/PartHeading.tsx";
import { type Column, Table } from "../ui/Table.tsx";
import { showToken } from "./show-token.tsx";

const { access } = client.api;
const dayMs = 86_400_000;

async function create(): Promise<void> {
  const token = await askForm({
    title: "Make a token",
    body: "It acts as you.",
    action: "Make",
    fields: (
      <>
        <Field name="name" label="Name" />
        <Field name="days" type="number" min={1} label="Days until it expires" hint="Leave it empty for never." />
        <Field name="viewer" type="checkbox" label="It can only read" />
      </>
    ),
    submit: (text) =>
      access.createToken({
        name: text("name").trim(),
        role: text("viewer") ? "viewer" : undefined,
        ttlMs: Number(text("days")) * dayMs || undefined,
      }),
  });
  if (token) await showToken(token);
}

function revoke({ id, name }: Token): Promise<unknown> {
  const body = "It ends at once, with the browsers that it signed in.";
  return askForm({
    title: `Revoke ${name || id}?`,
    body,
    action: "Revoke",
    danger: true,
    submit: () => access.revokeToken({ id }),
  });
}

export function Tokens(): ReactNode {
  const rows = useLoaded(
    async () => (await access.listTokens()).tokens,
    useCluster(({ status }) => status),
  );
  const columns: Column<Token>[] = [
    { title: "Name", cell: ({ id, name }) => name || id },
    { title: "User", cell: ({ user }) => user },
    { title: "Role", cell: ({ role }) => role },
    { title: "Expires", cell: ({ expiresAtMs }) => (expiresAtMs ? dateTime(expiresAtMs) : "Never") },
    {
      title: "Actions",
      kind: "actions",
      cell: (token) => (
        <IconButton
          icon={Trash2}
          label={`Revoke ${token.name || token.id} of ${token.user}`}
          onClick={(): unknown => revoke(token).then(rows.reload)}
        />
      ),
    },
  ];
  return (
    <>
      <PartHeading title="Tokens" action="Make a token" onAdd={(): unknown => create().then(rows.reload)} />
      <Table label="Tokens" columns={columns} rows={rows} keyOf={({ id }): string => id} />
    </>
  );
}
