import { readdirSync, readFileSync } from "node:fs";

export class ProcessGroup {
  readonly #id: number;
  #isGone = false;
  /** A member last seen alive, which saves looking through every process again. */
  #witness: string | undefined;

  constructor(id: number) {
    this.#id = id;
  }

  /** Does nothing once the group is gone, since its id may then be another's. */
  signal(signal: NodeJS.Signals | 0): void {
    try {
      if (!this.#isGone) process.kill(-this.#id, signal);
    } catch {
      this.#isGone = true;
    }
  }

  isAlive(): boolean {
    this.signal(0);
    // Zombies take signals too, and a container's first process may reap them late or never.
    if (!this.#isGone && process.platform === "linux" && !(this.#witness && this.#isLiveMember(this.#witness))) {
      this.#witness = this.#findMember() ?? this.#findMember();
      this.#isGone = this.#witness === undefined;
    }
    return !this.#isGone;
  }

  /** Can miss a process whose parent forks it and exits during the search, so a miss is worth a second one. */
  #findMember(): string | undefined {
    return readdirSync("/proc").findLast((name) => /^\d/.test(name) && this.#isLiveMember(name));
  }

  #isLiveMember(pid: string): boolean {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
      const [state, , group] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 3);
      return state !== "Z" && Number(group) === this.#id;
    } catch {
      return false;
    }
  }
}
