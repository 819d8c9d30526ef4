import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** The least that makes a library into a service: POST a prompt, and get its turn's answer. */
export function serve(turn) {
  createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
    response.end(JSON.stringify(await turn(await json(request))));
  }).listen(Number(process.env.PORT), "127.0.0.1", () => console.log("serving"));
}
