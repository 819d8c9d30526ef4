import { randomUUID } from "node:crypto";
import { DeltaValue, END, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import * as z from "zod";
import { serve } from "./serve.js";
import { runTool, steps } from "./steps.js";

const checkpointer = PostgresSaver.fromConnString(process.env.DATABASE_URL);
await checkpointer.setup();

// A delta channel stores each step's messages, where the default stores the whole history again.
const messages = new DeltaValue(
  z.array(z.any()).default(() => []),
  { inputSchema: z.any(), reducer: (all, added) => [...all, ...added] },
);
const lastCall = (state) => steps.callOf(state.messages.at(-1));
const graph = new StateGraph(new StateSchema({ messages }))
  .addNode("model", async (state) => ({ messages: await steps.ask(state.messages) }))
  .addNode("tool", async (state) => ({ messages: await runTool(lastCall(state)) }))
  .addEdge(START, "model")
  .addConditionalEdges("model", (state) => (lastCall(state) ? "tool" : END))
  .addEdge("tool", "model")
  .compile({ checkpointer });

serve(async (prompt) => {
  // As in the others, a step is stored before the next one begins.
  const options = { configurable: { thread_id: randomUUID() }, durability: "sync", recursionLimit: 100 };
  const state = await graph.invoke({ messages: steps.prompt(prompt) }, options);
  return steps.textOf(state.messages.at(-1));
});
