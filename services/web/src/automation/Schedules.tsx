import type { Schedule } from "@baton/protocol";
import { Info, Pause, Play, StepForward, Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import { client } from "../state/client.ts";
import { useCanAct } from "../state/cluster.ts";
import { RunFields, readRunFields } from "../task/RunFields.tsx";
import { IconButton } from "../ui/buttons.tsx";
import { askForm } from "../ui/Dialog.tsx";
import { Field } from "../ui/Field.tsx";
import { dateTime } from "../ui/format.ts";
import { type Column, Table } from "../ui/Table.tsx";
import { confirmRemoval, Heading, Name, Result, showDetails, usePolled } from "./parts.tsx";

const { schedules } = client.api;

function add(): Promise<unknown> {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const fields = (
    <>
      <Field name="name" label="Name" required />
      <Field
        name="cron"
        label="Cron expression"
        defaultValue="0 3 * * *"
        hint="Minute, hour, day, month, day of the week."
      />
      <Field name="zone" label="Time zone" defaultValue={timeZone} suggestions={Intl.supportedValuesOf("timeZone")} />
      <RunFields />
    </>
  );
  return askForm({
    title: "Add a schedule",
    action: "Add",
    fields,
    submit: (text) =>
      schedules.add({
        name: text("name").trim(),
        cron: text("cron"),
        timeZone: text("zone").trim(),
        run: readRunFields(text),
      }),
  });
}

function Actions({ schedule: { name, nextAtMs }, reload }: { schedule: Schedule; reload(): void }): ReactNode {
  const isPaused = nextAtMs === undefined;
  const remove = async (): Promise<unknown> =>
    (await confirmRemoval(name, "Its sessions remain.")) && schedules.remove({ name }).then(reload);
  return (
    <>
      <IconButton
        icon={Info}
        label={`Show ${name}`}
        onClick={(): unknown => schedules.get({ name }).then(showDetails)}
      />
      {useCanAct() && (
        <>
          <IconButton
            icon={Play}
            label={`Run ${name} now`}
            onClick={(): unknown => schedules.run({ name }).then(reload)}
          />
          <IconButton
            icon={isPaused ? StepForward : Pause}
            label={`${isPaused ? "Resume" : "Pause"} ${name}`}
            onClick={(): unknown => schedules[isPaused ? "resume" : "pause"]({ name }).then(reload)}
          />
          <IconButton icon={Trash2} label={`Remove ${name}`} onClick={remove} />
        </>
      )}
    </>
  );
}

export function Schedules(): ReactNode {
  const rows = usePolled(async () => (await schedules.list()).schedules);
  const columns: Column<Schedule>[] = [
    { title: "Name", cell: (schedule) => <Name stored={schedule} /> },
    {
      title: "Next",
      cell: ({ nextAtMs, cron, timeZone }) => (
        <>
          {nextAtMs === undefined ? "Paused" : dateTime(nextAtMs)}
          <small>
            <code>{cron}</code> {timeZone}
          </small>
        </>
      ),
    },
    { title: "Last run", cell: ({ firings }) => <Result firing={firings[0]} /> },
    { title: "Actions", kind: "actions", cell: (schedule) => <Actions schedule={schedule} reload={rows.reload} /> },
  ];
  return (
    <>
      <Heading title="Schedules" action="Add a schedule" onAdd={(): unknown => add().then(rows.reload)} />
      <Table
        label="Schedules"
        columns={columns}
        rows={rows}
        keyOf={({ name }): string => name}
        empty="Add a schedule to run a prompt by the clock, such as every night."
      />
    </>
  );
}
