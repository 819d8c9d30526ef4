import { type Event, safeLine } from "@baton/protocol";
import { keyArgument } from "@baton/transcript";
import { paint, type Style } from "../client/output/output.ts";

const gutterWidth = 8;
const nodeStyles: Record<string, Style> = { laptop: "blue", "server-1": "green", "server-2": "green" };

/** The demo's turn, with each line beside the name of the node that it came from. */
export class DemoOutput {
  #isMidLine = false;
  #shownOutput = "";

  line(text = ""): void {
    process.stdout.write(`${this.#isMidLine ? "\n" : ""}${text}\n`);
    this.#isMidLine = false;
  }

  show(event: Event): void {
    if (event.type === "text_delta") this.#write(event.node, event.text);
    if (event.type === "tool_use_start") {
      this.#shownOutput = "";
      this.#begin(event.node, `${paint("cyan", `● ${event.name}`)} ${keyArgument(event.input)}`);
    }
    if (event.type === "error") this.#begin(event.node, paint("red", safeLine(event.message)));
    if (event.type === "tool_output") this.#output(event.node, event.text);
    if (event.type !== "tool_result") return;
    if (event.status === "unknown") {
      this.#begin(event.node, paint("yellow", "? outcome unknown: Baton never reruns a command, and tells the model"));
    } else if (event.status !== "success") {
      this.#begin(event.node, paint("red", `✗ ${safeLine(event.output, 70)}`));
    } else if (this.#shownOutput) {
      this.#output(event.node, event.output.slice(this.#shownOutput.length));
    }
    for (const changed of event.diff.match(/^[+-] .*/gm) ?? []) {
      this.#begin(event.node, paint(changed.startsWith("+") ? "green" : "red", `  ${changed}`));
    }
  }

  #output(node: string, text: string): void {
    this.#shownOutput += text;
    for (const line of text.split("\n").filter(Boolean)) this.#begin(node, paint("dim", `  ${safeLine(line, 70)}`));
  }

  #gutter(node: string): string {
    return paint(nodeStyles[node] ?? "dim", `${node.padStart(gutterWidth)} │ `);
  }

  #begin(node: string, text: string): void {
    this.line(this.#gutter(node) + text);
  }

  #write(node: string, text: string): void {
    process.stdout.write(this.#isMidLine ? text : this.#gutter(node) + text);
    this.#isMidLine = true;
  }
}
