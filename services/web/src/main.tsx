import { createRoot } from "react-dom/client";
import { App } from "./shell/App.tsx";
import { followCluster } from "./state/cluster.ts";
import { resumeDrafts } from "./state/drafts.ts";
import { resumeSending } from "./state/sending.ts";
import { followSessionList } from "./state/session-list.ts";
import "./styles/index.css";

const root = createRoot(document.getElementById("root") as HTMLElement);

if (isSecureContext) {
  void followCluster();
  void followSessionList();
  resumeDrafts();
  resumeSending();
  // It is refused under a certificate that the browser doesn't trust. The app then needs a connection to open.
  navigator.serviceWorker?.register("/sw.js").catch(() => {});
  root.render(<App />);
} else {
  root.render(
    <p className="empty">This page needs HTTPS or a loopback address. Browsers withhold what it uses elsewhere.</p>,
  );
}
