import type { ClusterStatus } from "@baton/protocol";
import { CalendarClock, ChartColumn, KeyRound, type LucideIcon, Network, Users } from "lucide-react";
import { type ComponentType, lazy } from "react";

export interface ClusterPage {
  /** The page also gets every path below this one. */
  path: string;
  title: string;
  icon: LucideIcon;
  View: ComponentType;
  /** Whether the menu offers it to this user. By default it does. */
  listed?(status: ClusterStatus): boolean;
}

/** The pages that are about the cluster and not one session, in the order of the sidebar's menu. */
export const pages: ClusterPage[] = [
  { path: "/nodes", title: "Nodes", icon: Network, View: lazy(() => import("../nodes/NodesPage.tsx")) },
  {
    path: "/automation",
    title: "Automation",
    icon: CalendarClock,
    View: lazy(() => import("../automation/AutomationPage.tsx")),
  },
  { path: "/people", title: "People", icon: Users, View: lazy(() => import("../people/PeoplePage.tsx")) },
  { path: "/usage", title: "Usage", icon: ChartColumn, View: lazy(() => import("../usage/UsagePage.tsx")) },
  { path: "/secrets", title: "Secrets", icon: KeyRound, View: lazy(() => import("../secrets/SecretsPage.tsx")) },
];
