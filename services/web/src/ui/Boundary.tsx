import { messageOf } from "@baton/protocol";
import { Component, type ReactNode } from "react";

interface State {
  failure?: string;
}

/** Keeps a part that can't be drawn, or whose script can't be fetched, from blanking the whole page. */
export class Boundary extends Component<{ children: ReactNode; fallback?: ReactNode }, State> {
  override state: State = {};

  static getDerivedStateFromError(error: unknown): State {
    return { failure: messageOf(error) };
  }

  override render(): ReactNode {
    if (this.state.failure === undefined) return this.props.children;
    return (
      this.props.fallback ?? (
        <p className="empty" role="alert">
          This could not be shown ({this.state.failure}). Reload the page.
        </p>
      )
    );
  }
}
