import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect, readLogin } from "@baton/client";
import { openStore } from "@baton/coordinator";
import { afterAll, beforeAll, expect } from "vitest";
import { issueCertificate } from "../../services/coordinator/src/auth/certificates.ts";
import { type BatonOptions, projectRoot, runBaton } from "./baton.ts";
import { Member } from "./members.ts";
import { type ScriptedModel, startModel, steps } from "./model/model.ts";
import { createDatabase } from "./servers/postgres.ts";
import { bash } from "./sessions.ts";

export const migrationsDir = join(projectRoot, "services/coordinator/migrations");

type Options = Omit<BatonOptions, "home"> & { config?: object };

/** For tests that spell out each command line themselves, as an operator would. It all goes with the test file. */
export function useMachines() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "baton-test-")));
  const cleanups: (() => unknown)[] = [];
  const homeOf = (name: string) => join(root, name);
  const own = <T extends { stop(): unknown }>(resource: T) => {
    cleanups.push(() => resource.stop());
    return resource;
  };
  const machines = {
    root,
    homeOf,
    own,
    /** It runs each prompt as a command, and answers with the output. */
    model: undefined as unknown as ScriptedModel,
    database: async () => own(await createDatabase()).url,

    file(name: string, content: string) {
      writeFileSync(join(root, name), content);
      return join(root, name);
    },

    /** Starts `up` or `join` in the home of that name. */
    async start(name: string, args: string[], { config, ...options }: Options = {}) {
      const home = homeOf(name);
      mkdirSync(home, { recursive: true });
      const models = args[0] === "up" ? machines.model.config : {};
      writeFileSync(join(home, "config.yaml"), JSON.stringify({ ...models, ...config }));
      const member = own(new Member(args, { home, name, cwd: root, ...options }));
      await member.ready();
      return member;
    },

    run: (name: string, args: string[], options: Options = {}) =>
      runBaton(args, { home: homeOf(name), cwd: root, ...options }),

    /** The output of a command that must succeed without a warning from Node. */
    async output(name: string, args: string[], options: Options = {}) {
      const { code, stdout, stderr } = await machines.run(name, args, options);
      expect({ code, stderr }).toEqual({ code: 0, stderr: expect.not.stringContaining("Warning") });
      return stdout.trim();
    },

    client(name: string) {
      const client = connect({ token: readLogin(homeOf(name)) });
      cleanups.push(() => client.close());
      return client;
    },

    /** Paths of a certificate for `hosts`, of its key, and of its CA, which nothing trusts yet. */
    async certificate(...hosts: string[]) {
      const store = await openStore({ url: await machines.database(), migrationsDir });
      const { cert, key, ca } = await issueCertificate(store, hosts).finally(store.close);
      const save = (kind: string, pem: string) => machines.file(`${store.identity.id}-${kind}.pem`, pem);
      return { cert: save("cert", cert), key: save("key", key), ca: save("ca", ca) };
    },
  };
  beforeAll(async () => {
    machines.model = await startModel(
      steps(
        ({ prompt }) => ({ calls: [bash(prompt)] }),
        ({ results }) => results.join() || "Done.",
      ),
    );
  });
  afterAll(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
    await machines.model.close();
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  });
  return machines;
}
