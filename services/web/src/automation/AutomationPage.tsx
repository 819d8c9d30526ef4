import type { ReactNode } from "react";
import { startTask } from "../task/start.tsx";
import { Sheet } from "../ui/Page.tsx";
import { Heading } from "./parts.tsx";
import "./automation.css";
import { Notifiers } from "./Notifiers.tsx";
import { Schedules } from "./Schedules.tsx";
import { Triggers } from "./Triggers.tsx";

export default function AutomationPage(): ReactNode {
  return (
    <Sheet title="Automation">
      <Heading title="Tasks" action="Start a task" onAdd={startTask} />
      <p className="empty">A task runs now, from a clone to a checked pull request, and needs no window open.</p>
      <Schedules />
      <Triggers />
      <Notifiers />
    </Sheet>
  );
}
