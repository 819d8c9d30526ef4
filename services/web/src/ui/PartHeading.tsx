import { Plus } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "./buttons.tsx";

interface Props {
  title: string;
  /** The label of the button that adds a row. Without one there is no button. */
  action: string | false;
  onAdd(): unknown;
}

/** Begins a part of a page that lists things. */
export function PartHeading({ title, action, onAdd }: Props): ReactNode {
  return (
    <div className="actions part-heading">
      <h2>{title}</h2>
      {action && (
        <Button onClick={onAdd}>
          <Plus /> {action}
        </Button>
      )}
    </div>
  );
}
