import type { Trigger } from "@baton/protocol";
import { Info, Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import { client } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import { RunFields, readRunFields } from "../task/RunFields.tsx";
import { IconButton } from "../ui/buttons.tsx";
import { ask, askForm } from "../ui/Dialog.tsx";
import { Field } from "../ui/Field.tsx";
import { Command } from "../ui/Output.tsx";
import { type Column, Table } from "../ui/Table.tsx";
import { confirmRemoval, Heading, Name, Result, showDetails, usePolled } from "./parts.tsx";

const { triggers } = client.api;

async function add(): Promise<void> {
  const fields = (
    <>
      <Field name="name" label="Name" required />
      <Field
        name="events"
        label="Events"
        hint="Such as issues.opened, with spaces between. Without any, it takes all."
      />
      <RunFields permissions="sandboxed" />
    </>
  );
  const trigger = await askForm({
    title: "Add a trigger",
    action: "Add",
    fields,
    submit: (text) =>
      triggers.add({
        name: text("name").trim(),
        events: text("events").match(/[^\s,]+/g) ?? [],
        run: readRunFields(text),
      }),
  });
  if (!trigger) return;
  const body = (
    <>
      <p>Give the webhook this URL:</p>
      <Command text={trigger.url} label="Copy the URL" />
      <p>And this secret, which is not shown again:</p>
      <Command text={trigger.secret} label="Copy the secret" />
    </>
  );
  await ask({ title: `Connect ${trigger.name}`, body });
}

function Actions({ trigger: { name, url }, reload }: { trigger: Trigger; reload(): void }): ReactNode {
  const show = async (): Promise<unknown> =>
    showDetails(await triggers.get({ name }), <Command text={url} label="Copy the URL" />);
  const remove = async (): Promise<unknown> =>
    (await confirmRemoval(name, "Its URL stops working. Its sessions remain.")) &&
    triggers.remove({ name }).then(reload);
  return (
    <>
      <IconButton icon={Info} label={`Show ${name}`} onClick={show} />
      {useCanAct() && <IconButton icon={Trash2} label={`Remove ${name}`} onClick={remove} />}
    </>
  );
}

export function Triggers(): ReactNode {
  const rows = usePolled(async () => (await triggers.list()).triggers);
  const columns: Column<Trigger>[] = [
    { title: "Name", cell: (trigger) => <Name stored={trigger} /> },
    { title: "Events", cell: ({ events }) => events.join(", ") || "Any" },
    { title: "Last run", cell: ({ firings }) => <Result firing={firings[0]} /> },
    { title: "Actions", kind: "actions", cell: (trigger) => <Actions trigger={trigger} reload={rows.reload} /> },
  ];
  return (
    <>
      <Heading title="Triggers" action="Add a trigger" onAdd={(): unknown => add().then(rows.reload)} />
      <Table
        label="Triggers"
        columns={columns}
        rows={rows}
        keyOf={({ name }): string => name}
        empty="Add a trigger to run a prompt when a webhook arrives, such as for a new issue."
      />
    </>
  );
}
