import { request } from "undici";
import type { Baton } from "../baton.ts";

export interface Size {
  name: string;
  rounds: number;
  files: number;
  attachmentBytes: number;
  /** Of users, secrets, schedules and triggers. */
  stored: number;
}

/** By name, in order. Each uses what those before it made, and one whose name begins with "_" is not timed. */
export type Steps = Record<string, () => Promise<unknown>>;

export async function drain(events: AsyncIterable<unknown>) {
  for await (const _ of events);
}

export function waysInto({ cluster, client }: Baton) {
  async function cli(args: string[], input?: string) {
    const { code, stdout, stderr } = await cluster.baton(args, { input });
    if (code !== 0) throw new Error(`baton ${args.join(" ")}: ${stderr}`);
    return stdout;
  }

  async function post(url: string, secret: string, body: object) {
    const headers = { authorization: `Bearer ${secret}` };
    const response = await request(url, { method: "POST", headers, body: JSON.stringify(body) });
    const text = await response.body.text();
    if (response.statusCode >= 300) throw new Error(`${url}: ${text}`);
  }
  const http = (path: string, body: object) => post(`${client.url}/api/${path}`, cluster.token, body);

  async function sdk(path: string, body: object) {
    const [service, method] = path.split("/");
    const answer = client.api[service][method](body);
    await (Symbol.asyncIterator in answer ? drain(answer) : answer);
  }

  /** One call of the API through all three. `make` gives its request and its command, under a name that is new each time. */
  function allThree(title: string, path: string, make: (name: string) => [object, string[], string?]): Steps {
    return {
      [`${title}: SDK`]: () => sdk(path, make("by_sdk")[0]),
      [`${title}: HTTP`]: () => http(path, make("by_http")[0]),
      [`${title}: CLI`]: () => cli(make("by_cli")[1], make("by_cli")[2]),
    };
  }
  return { cli, post, http, allThree };
}
