import type { Session } from "@baton/protocol";
import {
  CalendarClock,
  CircleAlert,
  Clock,
  Hand,
  type LucideIcon,
  MessagesSquare,
  ShieldCheck,
  ShieldX,
  Webhook,
} from "lucide-react";
import type { ReactNode } from "react";
import { kindIcons } from "../nodes/NodeChip.tsx";
import { Mark, type MarkProps, running } from "../ui/Mark.tsx";
import { Telegram, WeChat } from "./platform-icons.ts";

const platforms = new Map<string, [LucideIcon, string]>([
  ["telegram", [Telegram, "Telegram"]],
  ["wechat", [WeChat, "WeChat"]],
]);

function originOf({ origin, platform, startedBy }: Session): [LucideIcon, string] {
  if (origin === "platform") return platforms.get(platform) ?? [MessagesSquare, platform];
  if (origin === "schedule") return [CalendarClock, `The schedule ${startedBy}`];
  if (origin === "trigger") return [Webhook, `The trigger ${startedBy}`];
  return origin === "local" ? [kindIcons.local, "Local"] : [kindIcons.server, "Remote"];
}

export function OriginIcon({ session }: { session: Session }): ReactNode {
  const { node } = session;
  const [icon, name] = originOf(session);
  return <Mark icon={icon} label={node ? `${name}, on ${node}` : name} />;
}

function markOf({ state, lastDone, waitingReason, verdict }: Session): MarkProps | undefined {
  if (state === "running") return running;
  if (state === "needs_input") return { icon: Hand, label: "Needs input", tone: "warn" };
  if (state === "waiting") return { icon: Clock, label: `Waiting: ${waitingReason}` };
  if (verdict?.passed === false) return { icon: ShieldX, label: "Check failed", tone: "bad" };
  if (lastDone === "failed" || lastDone === "circuit_breaker")
    return { icon: CircleAlert, label: "Failed", tone: "bad" };
  return verdict && { icon: ShieldCheck, label: "Check passed", tone: "good" };
}

export function StateMark({ session }: { session: Session }): ReactNode {
  const mark = markOf(session);
  return mark && <Mark {...mark} />;
}
