import { Append, BatonError, type Event, encodeEvents, type LinkDefinition, type RequestOf } from "@baton/protocol";
import { callByHttp } from "../../services/executor/src/link/calls.ts";
import { CoordinatorHttp, type Http } from "../../services/executor/src/link/http.ts";
import { type NodeIdentity, readEnrolment } from "../../services/executor/src/node/enrolment.ts";
import type { Cluster } from "./cluster.ts";

type Methods = (typeof LinkDefinition)["methods"];

/** Speaks to a coordinator with the credential of one of the cluster's own nodes. Close it after. */
export function linkAs(cluster: Cluster, node: string, url = cluster.url) {
  const identity = readEnrolment(cluster.homeOf(node)) as NodeIdentity;
  const http = new CoordinatorHttp([url], identity);
  return { ...linkOver(http), identity, http };
}

export function linkOver(http: Http) {
  const call = <Name extends keyof Methods>(name: Name, request: RequestOf<Methods[Name]>, timeoutMs?: number) =>
    callByHttp(http, name, request, timeoutMs);
  return {
    call,
    /** Appends a notice that is right in every way but, perhaps, for its epoch and its writer. */
    async appendAfter({ sessionId, seq, node: holder, turn }: Event, epoch: number, timeoutMs?: number) {
      const envelope = { sessionId, seq: seq + 1, node: holder, turn, epoch, atMs: Date.now() };
      const records = encodeEvents([{ ...envelope, type: "notice", code: "stale", message: "Sent late." }]);
      const { results } = await call("append", { appends: [Append.create({ sessionId, epoch, records })] }, timeoutMs);
      return results[0];
    },
    close: () => http.close(),
  };
}

/** The code that a request is refused with, or "ok". */
export function codeOf(request: Promise<unknown>) {
  return request.then(
    () => "ok",
    (error) => (error instanceof BatonError ? error.code : String(error)),
  );
}
