import type { Task, Task_Status } from "@baton/protocol";
import { Circle, CircleCheck, CircleDot, ListChecks } from "lucide-react";
import type { ReactNode } from "react";
import { Disclosure } from "../ui/Disclosure.tsx";
import { Mark, type MarkProps } from "../ui/Mark.tsx";

const marks: Record<Task_Status, MarkProps> = {
  pending: { icon: Circle, label: "To do" },
  in_progress: { icon: CircleDot, label: "In progress" },
  done: { icon: CircleCheck, label: "Done", tone: "good" },
};

export function TaskPanel({ tasks }: { tasks: readonly Task[] }): ReactNode {
  if (tasks.length === 0) return null;
  const done = tasks.filter(({ status }) => status === "done").length;
  const summary = (
    <>
      <ListChecks />
      <span className="verb">Tasks</span>
      <span className="argument">{tasks.find(({ status }) => status === "in_progress")?.text}</span>
      <small>
        {done} of {tasks.length} done
      </small>
    </>
  );
  return (
    <Disclosure className="tray tasks" summary={summary} isPanel>
      <ol aria-label="Tasks">
        {[...tasks.entries()].map(([position, { text, status }]) => (
          <li key={position} className={status}>
            <Mark {...(marks[status] ?? marks.pending)} />
            {text}
          </li>
        ))}
      </ol>
    </Disclosure>
  );
}
