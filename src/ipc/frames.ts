import { deserialize, serialize } from "node:v8";

const HEADER = 4;

/** A message as bytes, with its length in front. */
export function frame(message: unknown): Buffer {
  const body = serialize(message);
  const header = Buffer.alloc(HEADER);
  header.writeUInt32LE(body.length);
  return Buffer.concat([header, body]);
}

/** The messages in a stream of frames. */
export async function* unframe<Message>(
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): AsyncGenerator<Message> {
  let held: Uint8Array[] = [];
  let length = 0;
  let needed = HEADER;
  for await (const chunk of chunks) {
    held.push(chunk);
    length += chunk.length;
    // The chunks of a long message are joined once, when all have come.
    while (length >= needed) {
      const bytes = Buffer.concat(held);
      needed = HEADER + bytes.readUInt32LE();
      held = [bytes];
      if (length < needed) break;
      yield deserialize(bytes.subarray(HEADER, needed));
      held = [bytes.subarray(needed)];
      length -= needed;
      needed = HEADER;
    }
  }
}
