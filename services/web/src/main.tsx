import { createRoot } from "react-dom/client";
import { App } from "./shell/App.tsx";
import { followCluster } from "./state/cluster.ts";
import { followSessionList } from "./state/session-list.ts";
import "./styles/index.css";

void followCluster();
void followSessionList();
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
