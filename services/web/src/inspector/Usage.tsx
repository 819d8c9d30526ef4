import { describeCost, noUsage, type UsageReport_Row } from "@baton/protocol";
import type { ReactNode } from "react";
import { client } from "../state/client.ts";
import type { TabProps } from "../state/inspector.ts";
import { useLoaded } from "../ui/hooks.ts";
import { type Column, Table } from "../ui/Table.tsx";

const tokens = (number: number): string => number.toLocaleString("en");

const columns: Column<UsageReport_Row>[] = [
  {
    title: "Model",
    cell: ({ model, node, day }) => (
      <>
        {model}
        <small>
          {node}, {day}
        </small>
      </>
    ),
  },
  { title: "Input", kind: "number", cell: ({ usage = noUsage }) => tokens(usage.inputTokens) },
  { title: "Output", kind: "number", cell: ({ usage = noUsage }) => tokens(usage.outputTokens) },
  { title: "Cost", kind: "number", cell: ({ usage = noUsage }) => describeCost(usage.costUsd) },
];

export default function Usage({ session: { id, usage = noUsage } }: TabProps): ReactNode {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const { value, failure } = useLoaded(
    () => client.api.sessions.usage({ sessionId: id, timeZone }),
    usage.outputTokens,
  );
  const totals = {
    "Input tokens": tokens(usage.inputTokens),
    "Of those, cached": tokens(usage.cacheReadTokens),
    "Output tokens": tokens(usage.outputTokens),
    Cost: describeCost(usage.costUsd),
  };
  return (
    <>
      <dl className="totals">
        {Object.entries(totals).map(([name, amount]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{amount}</dd>
          </div>
        ))}
      </dl>
      <Table
        label="Usage by model"
        rows={{ value: value?.rows, failure }}
        keyOf={({ day, model, node }): string => [day, model, node].join()}
        columns={columns}
      />
    </>
  );
}
