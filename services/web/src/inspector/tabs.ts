import type { ClusterStatus, Session } from "@baton/protocol";
import { type ComponentType, lazy } from "react";
import { rightTo } from "../state/cluster.ts";
import type { TabProps } from "../state/inspector.ts";

export interface Tab {
  name: string;
  View: ComponentType<TabProps>;
  /** Whether this session has the tab, for this user. By default it does. */
  listed?(session: Session, status: ClusterStatus): boolean;
}

/** A tab's code is fetched when it is first opened. */
export const tabs: Tab[] = [
  { name: "Changes", View: lazy(() => import("./Changes.tsx")) },
  { name: "Files", View: lazy(() => import("../files/Files.tsx")) },
  {
    name: "Terminal",
    View: lazy(() => import("../terminal/TerminalTab.tsx")),
    listed: (session, status) => !session.parentId && rightTo(session, status) !== "read",
  },
  { name: "Processes", View: lazy(() => import("../processes/Processes.tsx")) },
  { name: "Timeline", View: lazy(() => import("./Timeline.tsx")) },
  { name: "Usage", View: lazy(() => import("./Usage.tsx")) },
  {
    name: "Task",
    View: lazy(() => import("../task/TaskTab.tsx")),
    listed: ({ workspace, settings, attempts, attemptOf }) =>
      Boolean(workspace?.repo || settings?.check || attempts.length || attemptOf),
  },
];
