import { type ReactNode, useEffect } from "react";
import { Route, Switch, useLocation } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { SessionPage } from "./conversation/SessionPage.tsx";
import { NodesPage } from "./nodes/NodesPage.tsx";
import { Sidebar } from "./sessions/Sidebar.tsx";
import { Welcome } from "./sessions/Welcome.tsx";
import { Boundary } from "./ui/Boundary.tsx";
import { DialogHost } from "./ui/Dialog.tsx";
import { useKey } from "./ui/hooks.ts";
import { Missing, useDrawer } from "./ui/Page.tsx";
import { Toast } from "./ui/Toast.tsx";

export function App(): ReactNode {
  const [location] = useLocation();
  const drawerOpen = useDrawer();
  useEffect(() => {
    if (location) useDrawer.setState(false);
  }, [location]);
  useKey((event) => {
    if (!(event.ctrlKey || event.metaKey) || !event.shiftKey || event.key.toLowerCase() !== "o") return;
    event.preventDefault();
    navigate("/");
  });
  return (
    <div className="app" data-drawer={drawerOpen}>
      <Sidebar />
      <button
        type="button"
        className="scrim"
        aria-label="Close the list"
        onClick={(): void => useDrawer.setState(false)}
      />
      <Boundary key={location}>
        <Switch>
          <Route path="/" component={Welcome} />
          <Route path="/nodes" component={NodesPage} />
          <Route path="/s/:id">{({ id }): ReactNode => <SessionPage id={id} />}</Route>
          <Missing message="There is no such page." />
        </Switch>
      </Boundary>
      <DialogHost />
      <Toast />
    </div>
  );
}
