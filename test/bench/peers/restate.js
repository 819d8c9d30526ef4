import { createServer } from "node:http2";
import * as restate from "@restatedev/restate-sdk";
import { runLoop } from "./steps.js";

const turn = (context, prompt) => runLoop(prompt, (name, step) => context.run(name, step));
const services = [restate.service({ name: process.env.SERVICE, handlers: { turn } })];
createServer(restate.createEndpointHandler({ services })).listen(Number(process.env.PORT), "127.0.0.1", () =>
  console.log("serving"),
);
