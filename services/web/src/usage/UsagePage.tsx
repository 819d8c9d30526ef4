import {
  type BudgetLine,
  budgetLines,
  describeCost,
  sumUsage,
  type UsageDimension,
  type UsageSum,
  usageDimensions,
} from "@baton/protocol";
import { type ReactNode, useState } from "react";
import { client } from "../state/client.ts";
import { SelectField } from "../ui/Field.tsx";
import { dateTime } from "../ui/format.ts";
import { useLoaded } from "../ui/hooks.ts";
import { Sheet } from "../ui/Page.tsx";
import { type Column, Table } from "../ui/Table.tsx";
import "./usage.css";

/** In calendar days, today among them. */
const periods = { Today: 1, "Last 7 days": 7, "Last 30 days": 30, "All time": Number.POSITIVE_INFINITY };
type Period = keyof typeof periods;

function startOf(period: Period): number {
  const start = new Date();
  start.setDate(start.getDate() - periods[period] + 1);
  return start.setHours(0, 0, 0, 0) || 0;
}

const capitalised = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);
const tokens = (count: number): string => count.toLocaleString("en");

const budgetColumns: Column<BudgetLine>[] = [
  { title: "Whose", cell: ({ user }) => user ?? "The whole cluster" },
  {
    title: "Used",
    cell: ({ user, spentUsd, limitUsd }) =>
      spentUsd >= limitUsd ? (
        "Spent: sessions wait"
      ) : (
        <meter
          className="budget-meter"
          aria-label={`Budget of ${user ?? "the cluster"}`}
          max={limitUsd}
          value={spentUsd}
        />
      ),
  },
  { title: "Spent", kind: "number", cell: ({ spentUsd }) => describeCost(spentUsd) },
  { title: "Budget", kind: "number", cell: ({ limitUsd }) => describeCost(limitUsd) },
];

const figures: Column<UsageSum>[] = [
  { title: "Input", kind: "number", cell: ({ usage }) => tokens(usage.inputTokens) },
  { title: "Cached", kind: "number", cell: ({ usage }) => tokens(usage.cacheReadTokens) },
  { title: "Output", kind: "number", cell: ({ usage }) => tokens(usage.outputTokens) },
  { title: "Cost", kind: "number", cell: ({ usage }) => describeCost(usage.costUsd) },
];

export default function UsagePage(): ReactNode {
  const [period, setPeriod] = useState<Period>("Last 30 days");
  const [by, setBy] = useState<UsageDimension>("day");
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const { value, failure } = useLoaded(() => client.api.sessions.usage({ sinceMs: startOf(period), timeZone }), period);
  const sums = value && sumUsage(value.rows, [by]);
  const [total] = value && sums && sums.length > 1 ? sumUsage(value.rows, []) : [];
  return (
    <Sheet title="Usage">
      {value?.budgets && (
        <>
          <h2>Daily budgets</h2>
          <p>The next day begins {dateTime(value.budgets.endsAtMs)}.</p>
          <Table
            label="Daily budgets"
            columns={budgetColumns}
            rows={{ value: budgetLines(value.budgets) }}
            keyOf={({ user }): string => user ?? ""}
          />
        </>
      )}
      <h2>Tokens and cost</h2>
      <div className="usage-choices">
        <SelectField
          name="period"
          label="Period"
          value={period}
          onChange={(event): void => setPeriod(event.target.value as Period)}
        >
          {Object.keys(periods).map((name) => (
            <option key={name}>{name}</option>
          ))}
        </SelectField>
        <SelectField
          name="by"
          label="Sum by"
          value={by}
          onChange={(event): void => setBy(event.target.value as UsageDimension)}
        >
          {usageDimensions.map((name) => (
            <option key={name} value={name}>
              {capitalised(name)}
            </option>
          ))}
        </SelectField>
      </div>
      <Table
        label={`Usage by ${by}`}
        columns={[{ title: capitalised(by), cell: ({ names }): string => names[0] ?? "Total" }, ...figures]}
        rows={{ value: sums && [...(by === "day" ? sums.toReversed() : sums), ...(total ? [total] : [])], failure }}
        keyOf={({ names }): string => names.join()}
        empty="No tokens were used in this period."
      />
    </Sheet>
  );
}
