// Runs a program in a pseudo-terminal, and joins that to this process's input and output. Descriptor 3 brings new sizes.
//
// It is a process of its own for two reasons. In the executor, every later command would inherit the terminal's master
// descriptor, and could type into the user's shell. And here it runs inside the sandbox, where job control works.
import { closeSync, constants, openSync, readSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { spawn } from "@lydell/node-pty";

const [cols, rows, program, ...args] = process.argv.slice(2);
const terminal = spawn(program, args, { cols: Number(cols), rows: Number(rows) });

/** Blocks while the reader is behind, which stops the program in turn. */
function show(bytes) {
  for (let written = 0; written < bytes.length; ) written += writeSync(1, bytes, written);
}

/** The library's own writes spin while the program doesn't read, and would never get to show its echo. */
async function type(bytes) {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(terminal.fd, bytes, written);
    } catch (error) {
      if (error.code !== "EAGAIN") return;
      await sleep(5);
    }
  }
}

// When the program exits, the library drops what it has not read yet. An open slave keeps it from seeing the end too soon.
const slave = openSync(terminal.ptsName, constants.O_RDWR | constants.O_NOCTTY);
process.once("SIGCHLD", () => {
  const buffer = Buffer.alloc(64 * 1024);
  try {
    // A terminal holds far less than this. The bound is for a process that was left behind, and goes on writing.
    for (let reads = 0; reads < 64; reads++) show(buffer.subarray(0, readSync(terminal.fd, buffer)));
  } catch {
    // EAGAIN: it is empty.
  }
  closeSync(slave);
});

// The library turns on UTF-8 line editing only if it also decodes. Latin-1 then gives the bytes back as they were.
terminal.setEncoding("latin1");
terminal.onData((text) => show(Buffer.from(text, "latin1")));
terminal.onExit(({ exitCode, signal }) => process.exit(signal ? 128 + signal : exitCode));
createInterface({ input: new Socket({ fd: 3, writable: false }) }).on("line", (line) => {
  try {
    terminal.resize(...line.split(" ").map(Number));
  } catch {
    // The program has just exited.
  }
});
for await (const bytes of process.stdin) await type(bytes);
