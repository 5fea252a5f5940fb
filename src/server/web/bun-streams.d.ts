import type { ReadableStream as BunStream } from "node:stream/web";

// The page needs the DOM's types, whose `ReadableStream` hides the methods that Bun adds to it.
declare global {
  interface ReadableStream extends Pick<BunStream, "text" | "json" | "bytes" | "blob"> {}
}
