import type { Session } from "@baton/protocol";
import { type ReactNode, useState } from "react";
import type { SessionLog } from "../state/session-log.ts";
import { Changes } from "./Changes.tsx";
import { Timeline } from "./Timeline.tsx";
import { Usage } from "./Usage.tsx";

const views = { Changes, Timeline, Usage };

export default function Inspector(props: { session: Session; log: SessionLog }): ReactNode {
  const [shown, show] = useState<keyof typeof views>("Changes");
  const View = views[shown];
  return (
    <>
      <div className="tabs">
        {(Object.keys(views) as (keyof typeof views)[]).map((name) => (
          <button key={name} type="button" aria-pressed={name === shown} onClick={(): void => show(name)}>
            {name}
          </button>
        ))}
      </div>
      <div className="inspected">
        <View {...props} />
      </div>
    </>
  );
}
