import type { ReactNode } from "react";
import { Sheet } from "../ui/Page.tsx";
import "./automation.css";
import { Notifiers } from "./Notifiers.tsx";
import { Schedules } from "./Schedules.tsx";
import { Triggers } from "./Triggers.tsx";

export default function AutomationPage(): ReactNode {
  return (
    <Sheet title="Automation">
      <Schedules />
      <Triggers />
      <Notifiers />
    </Sheet>
  );
}
