import { createRoot } from "react-dom/client";
import { App } from "./shell/App.tsx";
import { followCluster } from "./state/cluster.ts";
import { resumeSending } from "./state/sending.ts";
import { followSessionList } from "./state/session-list.ts";
import "./styles/index.css";

void followCluster();
void followSessionList();
resumeSending();
// A browser refuses a service worker under a certificate that it doesn't trust. The app then only needs a connection to open.
navigator.serviceWorker?.register("/sw.js").catch(() => {});
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
