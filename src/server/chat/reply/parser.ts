import type { ChatProcess } from "../native/process.ts";
import { ignoreRefusal, type Rendering, type RenderRequest } from "../native/protocol.ts";
import { openingAfter } from "./margins.ts";
import type { Parser } from "./reader.ts";

/**
 * The parser that rendering `request` left in the chat process. If the process has lost it, as after a restart, the
 * request is sent again to rebuild it.
 */
export function remoteParser(process: ChatProcess, request: RenderRequest, rendering: Rendering): Parser | undefined {
  const { parser } = request;
  if (parser === undefined || !rendering.parser) return undefined;
  return {
    ...rendering.parser,
    opening: rendering.parser.prefilled.content === "" ? openingAfter(rendering) : undefined,
    jsonContent: request.schema !== undefined,
    async parse(text, partial) {
      const parse = (origin?: RenderRequest) =>
        process.call("parse", { parser, text, partial, origin }).catch(ignoreRefusal);
      const parsed = await parse();
      return parsed === null ? ((await parse(request)) ?? undefined) : parsed;
    },
    release: () => void process.call("release", { parser }).catch(() => {}),
  };
}

/** Shares a parser among several replies to one prompt. It is released when the last of them has finished with it. */
export function sharedParser(parser: Parser, replies: number): Parser {
  let open = replies;
  return {
    ...parser,
    release() {
      if (--open === 0) parser.release();
    },
  };
}
