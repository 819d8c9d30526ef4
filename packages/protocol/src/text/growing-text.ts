const partsPerJoin = 16;

/**
 * Text that arrives in many small parts. With `+=`, V8 keeps two objects for each until the text is read, and marking
 * those of a thousand replies stalls every stream on the node.
 */
export class GrowingText {
  length = 0;
  #joined = "";
  #parts: string[] = [];

  add(part: string): void {
    this.length += part.length;
    if (this.#parts.push(part) === partsPerJoin) this.#join();
  }

  get text(): string {
    this.#join();
    return this.#joined;
  }

  #join(): void {
    this.#joined += this.#parts.join("");
    this.#parts = [];
  }
}
