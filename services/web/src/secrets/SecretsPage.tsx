import type { Secret } from "@baton/protocol";
import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import { client } from "../state/client.ts";
import { useCluster } from "../state/cluster.ts";
import { Button } from "../ui/buttons.tsx";
import { askForm, confirm } from "../ui/Dialog.tsx";
import { Field, TextField } from "../ui/Field.tsx";
import { dateTime } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { Sheet } from "../ui/Page.tsx";
import { type Column, Table } from "../ui/Table.tsx";

function askSecret(mayShare: boolean, existing?: Secret): Promise<Secret | undefined> {
  return askForm({
    title: existing ? `Replace ${existing.name}` : "Add a secret",
    action: "Store",
    fields: (
      <>
        {!existing && (
          <Field name="name" label="Name" hint="Commands get it as this variable." placeholder="NPM_TOKEN" required />
        )}
        <TextField
          name="value"
          label="Value"
          hint="It is never shown again."
          spellCheck={false}
          autoComplete="off"
          autoCapitalize="off"
          required
        />
        {mayShare && (
          <Field
            type="checkbox"
            name="shared"
            label="Share it"
            hint="Every user who can run a command can then learn it."
            defaultChecked={existing?.shared}
          />
        )}
        <Field
          type="checkbox"
          name="unmasked"
          label="Don't mask it"
          hint="Outside agents get only such secrets, and the model may see them."
          defaultChecked={existing?.unmasked}
        />
      </>
    ),
    submit: (text) =>
      client.api.secrets.set({
        name: existing?.name ?? text("name"),
        value: text("value"),
        shared: text("shared") !== "",
        unmasked: text("unmasked") !== "",
      }),
  });
}

async function remove({ name, shared }: Secret): Promise<void> {
  const body = `${shared ? "Every user's sessions lose" : "Your sessions lose"} it at their next turn.`;
  if (await confirm({ title: `Remove ${name}?`, body, action: "Remove", danger: true })) {
    await client.api.secrets.remove({ name });
  }
}

export default function SecretsPage(): ReactNode {
  const { user, role = "viewer" } = useCluster(({ status }) => status) ?? {};
  const isOperator = role === "operator";
  const { value, failure, reload } = useLoaded(() => client.api.secrets.list());
  const mayChange = ({ shared }: Secret): boolean => (shared ? isOperator : role !== "viewer");
  // Removing goes by name, and the user's own secret of a name comes first.
  const isShadowed = (secret: Secret): boolean => value?.secrets.find(({ name }) => name === secret.name) !== secret;
  const columns: Column<Secret>[] = [
    { title: "Name", cell: ({ name }) => <code>{name}</code> },
    { title: "For", cell: ({ shared, owner }) => (shared ? `Everyone, from ${owner}` : "You") },
    { title: "In output", cell: ({ unmasked }) => (unmasked ? "Shown" : "Masked") },
    { title: "Set", cell: ({ updatedAtMs }) => dateTime(updatedAtMs) },
    {
      title: "Actions",
      kind: "actions",
      cell: (secret) =>
        mayChange(secret) &&
        !isShadowed(secret) && (
          <>
            {secret.owner === user && (
              <Button
                aria-label={`Replace ${secret.name}`}
                onClick={(): Promise<void> => askSecret(isOperator, secret).then(reload)}
              >
                Replace
              </Button>
            )}
            <Button aria-label={`Remove ${secret.name}`} onClick={(): Promise<void> => remove(secret).then(reload)}>
              Remove
            </Button>
          </>
        ),
    },
  ];
  const add = (
    <Button onClick={(): Promise<void> => askSecret(isOperator).then(reload)}>
      <Plus /> Add a secret
    </Button>
  );
  return (
    <Sheet title="Secrets" tools={role !== "viewer" && add}>
      <p>
        Send <code>/secret NAME</code> in a session, and its commands get that value as a variable. It is masked in what
        they print, but a command can still encode it or send it elsewhere.
      </p>
      <Table
        label="Secrets"
        columns={columns}
        rows={{ value: value?.secrets, failure }}
        keyOf={({ owner, name }): string => `${owner} ${name}`}
        empty="There are no secrets yet. Add a token or a password that your commands need."
      />
    </Sheet>
  );
}
