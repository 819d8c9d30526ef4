import { GenericContainer, getContainerRuntimeClient, Wait } from "testcontainers";
import { eventually } from "../eventually.ts";
import type { Server } from "./server.ts";

export interface ContainerOptions {
  image: string;
  args: string[];
  port: { container: number; host: number };
  /** What it logs each time it begins to serve. */
  ready: RegExp;
  env?: Record<string, string>;
  files?: { target: string; content: string }[];
}

/** A server in a container, on a fixed port so that a restart keeps its address. */
export async function startContainer(options: ContainerOptions): Promise<Omit<Server, "url">> {
  const started = await new GenericContainer(options.image)
    .withCommand(options.args)
    .withEnvironment(options.env ?? {})
    .withCopyContentToContainer(options.files ?? [])
    .withExposedPorts(options.port)
    .withWaitStrategy(Wait.forLogMessage(options.ready))
    .start();
  const container = (await getContainerRuntimeClient()).container.getById(started.getId());
  const timesReady = async () =>
    String(await container.logs({ stdout: true, stderr: true })).split(options.ready).length - 1;
  const kill = async () => {
    if (!(await container.inspect()).State.Running) return;
    await container.kill();
    await container.wait();
  };
  return {
    kill,
    terminate: () => container.stop(),
    freeze: () => container.pause(),
    thaw: () => container.unpause(),
    async restart() {
      await kill();
      const before = await timesReady();
      await container.start();
      await eventually(async () => (await timesReady()) > before);
    },
    stop: () => container.remove({ force: true, v: true }),
  };
}
