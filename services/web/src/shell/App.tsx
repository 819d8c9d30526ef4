import { type ReactNode, Suspense, useEffect } from "react";
import { Route, Switch, useLocation } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { SessionPage } from "../conversation/SessionPage.tsx";
import { Welcome } from "../sessions/Welcome.tsx";
import { Boundary } from "../ui/Boundary.tsx";
import { DialogHost } from "../ui/Dialog.tsx";
import { useEscape } from "../ui/escape.ts";
import { useKey } from "../ui/hooks.ts";
import { Missing, Page, useDrawer } from "../ui/Page.tsx";
import { isNarrow } from "../ui/screen.ts";
import { Toast } from "../ui/Toast.tsx";
import { pages } from "./pages.ts";
import { Sidebar } from "./Sidebar.tsx";

export function App(): ReactNode {
  const [location] = useLocation();
  const drawerOpen = useDrawer();
  useEffect(() => {
    if (location) useDrawer.setState(false);
  }, [location]);
  useEscape(drawerOpen && isNarrow(), () => useDrawer.setState(false));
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
          {pages.map(({ path, title, View }) => (
            <Route key={path} path={`${path}/*?`}>
              <Suspense fallback={<Page title={title} />}>
                <View />
              </Suspense>
            </Route>
          ))}
          <Route path="/s/:id">{({ id }): ReactNode => <SessionPage id={id} />}</Route>
          <Missing message="There is no such page." />
        </Switch>
      </Boundary>
      <DialogHost />
      <Toast />
    </div>
  );
}
