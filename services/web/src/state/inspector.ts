import type { Session } from "@baton/protocol";
import { create } from "zustand";
import type { SessionLog } from "./session-log.ts";

export interface TabProps {
  session: Session;
  log: SessionLog;
}

/** The panel beside a session. It opens on the tab that was last chosen. */
export const useInspector = create<{ open: boolean; tab?: string }>(() => ({ open: false }));

export const openTab = (tab: string): void => useInspector.setState({ open: true, tab });

export const closeInspector = (): void => useInspector.setState({ open: false });
