import { encode, hasCode, LinkDefinition, type Method, type RequestOf, type ResponseOf, routes } from "@baton/protocol";
import { backoffMs, type Clock, type Random, sleep } from "@baton/runtime";
import type { Http } from "./http.ts";

type Methods = (typeof LinkDefinition)["methods"];
export type CallName = keyof Methods;
export type Request<Name extends CallName> = RequestOf<Methods[Name]>;
export type Response<Name extends CallName> = ResponseOf<Methods[Name]>;

const backoff = { firstMs: 10, maxMs: 1000 };

export async function callByHttp<Name extends CallName>(
  http: Pick<Http, "post">,
  name: Name,
  request: Request<Name>,
  timeoutMs?: number,
): Promise<Response<Name>> {
  const { requestType, responseType }: Method = LinkDefinition.methods[name];
  return responseType.decode(await http.post(routes.link(name), encode(requestType, request), timeoutMs)) as never;
}

/** Repeats `attempt` for as long as the cluster is out of reach, or until `signal` is aborted. */
export async function persist<Result>(
  { clock, random }: { clock: Clock; random: Random },
  signal: AbortSignal | undefined,
  attempt: (failures: number) => Promise<Result>,
): Promise<Result> {
  for (let failures = 0; ; failures++) {
    signal?.throwIfAborted();
    try {
      return await attempt(failures);
    } catch (error) {
      if (!hasCode(error, "unavailable")) throw error;
      await sleep(clock, backoffMs(backoff, failures, random.fraction()), signal);
    }
  }
}
