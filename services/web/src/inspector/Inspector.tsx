import { type ReactNode, Suspense } from "react";
import { useCluster } from "../state/cluster.ts";
import { closeInspector, openTab, type TabProps, useInspector } from "../state/inspector.ts";
import { Boundary } from "../ui/Boundary.tsx";
import { useEscape } from "../ui/escape.ts";
import { tabs } from "./tabs.ts";

export function Inspector(props: TabProps): ReactNode {
  const status = useCluster((cluster) => cluster.status);
  const chosen = useInspector(({ tab }) => tab);
  const offered = tabs.filter(({ listed }) => !listed || (status && listed(props.session, status)));
  const shown = offered.find(({ name }) => name === chosen) ?? offered[0];
  useEscape(true, closeInspector);
  return (
    <section className="inspector" aria-label="Details">
      <div className="tabs">
        {offered.map(({ name }) => (
          <button key={name} type="button" aria-pressed={name === shown?.name} onClick={(): void => openTab(name)}>
            {name}
          </button>
        ))}
      </div>
      <div className="inspected">
        <Boundary key={shown?.name}>
          <Suspense>{shown && <shown.View {...props} />}</Suspense>
        </Boundary>
      </div>
    </section>
  );
}
