import { describeCost, noUsage, type Session } from "@baton/protocol";
import type { ReactNode } from "react";
import { client } from "../state/client.ts";
import { useLoaded } from "../ui/hooks.ts";

const tokens = (number: number): string => number.toLocaleString("en");

export function Usage({ session: { id, usage = noUsage } }: { session: Session }): ReactNode {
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
      {failure && <p className="empty">{failure}</p>}
      {Boolean(value?.rows.length) && (
        <table className="usage">
          <thead>
            <tr>
              <th>Model</th>
              <th>Input</th>
              <th>Output</th>
              <th>Cost</th>
            </tr>
          </thead>
          <tbody>
            {value?.rows.map(({ day, model, node, usage: spent = noUsage }) => (
              <tr key={[day, model, node].join()}>
                <td>
                  {model}
                  <small>
                    {node}, {day}
                  </small>
                </td>
                <td>{tokens(spent.inputTokens)}</td>
                <td>{tokens(spent.outputTokens)}</td>
                <td>{describeCost(spent.costUsd)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </>
  );
}
