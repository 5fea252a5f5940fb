import { deserialize, serialize } from "bun:jsc";

const HEADER = 4;

/** How a message is written inside its frame. */
export interface Encoding {
  encode(message: unknown): Uint8Array;
  decode(body: Buffer): unknown;
}

/**
 * Keeps typed arrays and infinities. A `Buffer` arrives as a plain `Uint8Array`: `node:v8` would keep its class, but it
 * does so by visiting every token of a prompt.
 */
export const STRUCTURED: Encoding = {
  encode: (message) => serialize(message, { binaryType: "nodebuffer" }),
  decode: deserialize,
};

/** Half a surrogate pair as `JSON.stringify` writes it, or an escaped backslash that must not be taken for its start. */
const ESCAPE = /\\(?:\\|ud[89a-f]..)/g;

/** For a child that reads its calls in C++, whose parser refuses the half of a pair that a cut-off string can hold. */
export const JSON_TEXT: Encoding = {
  encode: (message) =>
    Buffer.from(JSON.stringify(message).replace(ESCAPE, (text) => (text === "\\\\" ? text : "\ufffd"))),
  decode: (body) => JSON.parse(body.toString()),
};

/** Messages as bytes, each with its length in front as four little-endian bytes. */
export function frames(messages: readonly unknown[], encoding = STRUCTURED): Buffer {
  return Buffer.concat(
    messages.flatMap((message) => {
      const body = encoding.encode(message);
      const header = Buffer.alloc(HEADER);
      header.writeUInt32LE(body.length);
      return [header, body];
    }),
  );
}

/** A function that takes the chunks of a stream of frames, and passes on each message once it is whole. */
export function frameReader<Message>(receive: (message: Message) => void, encoding = STRUCTURED) {
  let held: Uint8Array[] = [];
  let length = 0;
  let needed = HEADER;
  return (chunk: Uint8Array): void => {
    held.push(chunk);
    length += chunk.length;
    // The chunks of a long message are joined once, when all have come.
    if (length < needed) return;
    let bytes = Buffer.concat(held);
    for (;;) {
      needed = HEADER + (bytes.length < HEADER ? 0 : bytes.readUInt32LE());
      if (bytes.length < needed) break;
      // Types end at the process boundary.
      receive(encoding.decode(bytes.subarray(HEADER, needed)) as Message);
      bytes = bytes.subarray(needed);
    }
    held = bytes.length > 0 ? [bytes] : [];
    length = bytes.length;
  };
}
