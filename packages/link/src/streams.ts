// The part of this package that also runs in a browser.
export * from "./streams/byte-stream.ts";
export * from "./streams/message-socket.ts";
export * from "./streams/silence.ts";
