import type { Notifier } from "@baton/protocol";
import { Send, Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import { client } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import { IconButton } from "../ui/buttons.tsx";
import { ask, askForm } from "../ui/Dialog.tsx";
import { Field } from "../ui/Field.tsx";
import { dateTime } from "../ui/format.ts";
import { Command } from "../ui/Output.tsx";
import { type Column, Table } from "../ui/Table.tsx";
import { confirmRemoval, Heading, usePolled } from "./parts.tsx";

const { notifiers } = client.api;

async function add(): Promise<void> {
  const notifier = await askForm({
    title: "Add a notifier",
    action: "Add",
    fields: <Field name="url" label="URL" required hint="A Slack incoming webhook, or anything that takes JSON." />,
    submit: (text) => notifiers.add({ url: text("url") }),
  });
  if (!notifier) return;
  const body = (
    <>
      <p>Its messages are signed with this secret, which is not shown again. Slack doesn't need it.</p>
      <Command text={notifier.secret} label="Copy the secret" />
    </>
  );
  await ask({ title: `${notifier.origin} will be notified`, body });
}

function Actions({ notifier: { id, origin }, reload }: { notifier: Notifier; reload(): void }): ReactNode {
  const remove = async (): Promise<unknown> =>
    (await confirmRemoval(origin, "What it has not taken yet is dropped.")) && notifiers.remove({ id }).then(reload);
  if (!useCanAct()) return null;
  return (
    <>
      <IconButton
        icon={Send}
        label={`Send a test to ${origin}`}
        onClick={(): unknown => notifiers.test({ id }).finally(reload)}
      />
      <IconButton icon={Trash2} label={`Remove ${origin}`} onClick={remove} />
    </>
  );
}

function LastDelivery({ notifier: { triedAtMs, problem } }: { notifier: Notifier }): ReactNode {
  if (triedAtMs === 0) return "None";
  return (
    <>
      {problem || "Taken"}
      <small>{dateTime(triedAtMs)}</small>
    </>
  );
}

export function Notifiers(): ReactNode {
  const rows = usePolled(async () => (await notifiers.list()).notifiers);
  const columns: Column<Notifier>[] = [
    { title: "To", cell: ({ origin }) => origin },
    { title: "Last delivery", cell: (notifier) => <LastDelivery notifier={notifier} /> },
    { title: "Unsent", kind: "number", cell: ({ unsent }) => unsent },
    { title: "Actions", kind: "actions", cell: (notifier) => <Actions notifier={notifier} reload={rows.reload} /> },
  ];
  return (
    <>
      <Heading title="Notifications" action="Add a notifier" onAdd={(): unknown => add().then(rows.reload)} />
      <Table
        label="Notifiers"
        columns={columns}
        rows={rows}
        keyOf={({ id }): string => id}
        empty="Add a notifier to hear when a session that nobody is watching needs you, fails or ends."
      />
    </>
  );
}
