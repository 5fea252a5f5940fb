import { messageOf, RequestError } from "../../../common/support/errors.ts";
import { formatBytes } from "../../../common/support/units.ts";
import { LIMITS } from "../limits.ts";
import { HttpError } from "./errors.ts";

const FORMATS: ReadonlyMap<string, Bun.CompressionFormat> = new Map([
  ["gzip", "gzip"],
  ["x-gzip", "gzip"],
  ["deflate", "deflate"],
  ["br", "brotli"],
  ["zstd", "zstd"],
]);

/**
 * A request's body with its `Content-Encoding` undone, held to the size limit both as sent and as decoded.
 * A name that is no compression is ignored: some clients put `utf-8` there.
 */
export async function* bodyBytes({ headers, body }: Request): AsyncGenerator<Uint8Array> {
  checkSize(Number(headers.get("content-length")));
  if (!body) return;
  const codings = headers.get("content-encoding")?.toLowerCase().split(",") ?? [];
  const [format, second] = codings.flatMap((coding) => FORMATS.get(coding.trim()) ?? []);
  if (second) throw new RequestError("invalid", "the request body is compressed twice: send one Content-Encoding");
  const sent = body.pipeThrough(sizeLimit());
  if (!format) return yield* sent;
  try {
    // The DOM's types, which the page needs, know fewer formats than Bun does.
    yield* sent.pipeThrough(new DecompressionStream(format as CompressionFormat)).pipeThrough(sizeLimit());
  } catch (error) {
    if (error instanceof RequestError) throw error;
    const problem = `the request body is not the ${format} data that its Content-Encoding says`;
    throw new RequestError("invalid", `${problem}: ${messageOf(error)}`);
  }
}

function sizeLimit(): TransformStream<Uint8Array<ArrayBuffer>, Uint8Array<ArrayBuffer>> {
  let size = 0;
  return new TransformStream({
    transform(chunk, output) {
      size += chunk.length;
      checkSize(size);
      output.enqueue(chunk);
    },
  });
}

function checkSize(bytes: number): void {
  if (bytes <= LIMITS.bodyBytes) return;
  throw new HttpError(413, `the request body is over the limit of ${formatBytes(LIMITS.bodyBytes)}`);
}
