import { join } from "node:path";
import { runBaton } from "../../support/baton.ts";
import type { Baton } from "../baton.ts";
import { promptFor } from "../model.ts";
import { type Size, type Steps, waysInto } from "./ways.ts";

/** What concerns a team and unattended work. The backup holds what the session's steps stored. */
export function clusterSteps(baton: Baton, { stored }: Size): Steps {
  const { cluster, client } = baton;
  const { api } = client;
  const { cli, post, allThree } = waysInto(baton);
  const text = promptFor("out", { rounds: 0 });
  const [run, cron] = [{ text }, "0 0 1 1 *"];
  const backup = join(cluster.directory(), "backup.gz");
  let trigger = { url: "", secret: "" };
  return {
    async _fill() {
      for (let number = 0; number < stored; number++) {
        const name = `stored_${number}`;
        await api.users.add({ name });
        await api.secrets.set({ name, value: `the value of ${name}` });
        await api.schedules.add({ name, cron, run, timeZone: "UTC" });
        await api.schedules.run({ name });
        trigger = await api.triggers.add({ name, run });
      }
    },
    ...allThree("user add", "users/add", (name) => [{ name }, ["user", "add", name]]),
    ...allThree("user list", "users/list", () => [{}, ["user", "list"]]),
    ...allThree("user remove", "users/remove", (name) => [{ name }, ["user", "remove", name, "--yes"]]),
    ...allThree("secret set", "secrets/set", (name) => [{ name, value: text }, ["secret", "set", name], text]),
    ...allThree("secret list", "secrets/list", () => [{}, ["secret", "list"]]),
    ...allThree("schedule add", "schedules/add", (name) => [
      { name, cron, run, timeZone: "UTC" },
      ["schedule", "add", name, "--cron", cron, "--scratch", text],
    ]),
    ...allThree("schedule list", "schedules/list", () => [{}, ["schedule", "list"]]),
    ...allThree("schedule run", "schedules/run", (name) => [{ name }, ["schedule", "run", name]]),
    ...allThree("trigger list", "triggers/list", () => [{}, ["trigger", "list"]]),
    "a trigger's request: HTTP": () => post(trigger.url, trigger.secret, { text }),
    ...allThree("audit", "access/readAudit", () => [{}, ["audit"]]),
    ...allThree("status", "cluster/status", () => [{}, ["status"]]),
    "backup: CLI": () => cli(["backup", backup]),
    async "restore: CLI"() {
      const { code, stderr } = await runBaton(["restore", backup], { home: cluster.directory() });
      if (code !== 0) throw new Error(stderr);
    },
    "keys rotate: CLI": () => cli(["keys", "rotate"]),
  };
}
