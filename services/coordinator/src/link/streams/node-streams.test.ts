import type { Bus, Message, MessageSocket } from "@baton/link";
import { systemClock, systemRandom } from "@baton/runtime";
import { expect, test } from "vitest";
import { NodeStreams } from "./node-streams.ts";

/** Two coordinators, and a node that has connected through the one where nobody waits. */
function setUp(nodeId = "node") {
  const handlers = new Map<string, (message: Message) => unknown>();
  const inFlight: Message[] = [];
  const bus: Partial<Bus> = {
    onConnection() {},
    publish: (subject, data = new Uint8Array()) => void inFlight.push({ subject, data }),
    subscribe(subject, handle) {
      handlers.set(subject.split(".")[3] as string, handle);
      return () => {};
    },
  };
  const deliver = () => {
    for (let next = inFlight.shift(); next; next = inFlight.shift())
      handlers.get(next.subject.split(".")[3] as string)?.(next);
  };
  const [waiting, other] = ["a", "b"].map((id) => new NodeStreams(bus as Bus, id, systemClock, systemRandom)) as [
    NodeStreams,
    NodeStreams,
  ];
  const expected = Object.assign(waiting.expect(), { nodeId: "node" });
  const connect = (through: NodeStreams) => {
    const node = {
      isClosed: false,
      onMessage(_: Uint8Array) {},
      onClose() {},
      send() {},
      close() {
        node.isClosed = true;
      },
    };
    through.accept(expected.address, nodeId, node as MessageSocket);
    deliver();
    return node;
  };
  return { node: connect(other), again: () => connect(waiting), expected, inFlight, deliver };
}

test("a message that the bus loses ends the stream, and nothing after it is delivered", async () => {
  const { node, expected, inFlight, deliver } = setUp();
  const received: string[] = [];
  (await expected.socket).onMessage = (message) => received.push(String(message));
  for (const text of ["one", "two", "three"]) node.onMessage(Buffer.from(text));
  inFlight.splice(1, 1);
  deliver();
  expect([received, node.isClosed]).toEqual([["one"], true]);
});

test("only the node that was asked may connect, and only once", async () => {
  expect(setUp("another").node.isClosed).toBe(true);
  const { node, again, expected } = setUp();
  expect([node.isClosed, again().isClosed]).toEqual([false, true]);
  (await expected.socket).close();
});
