import type { ChatProcess } from "../native/process.ts";
import { ignoreRefusal, type Rendering, type RenderRequest } from "../native/protocol.ts";
import type { Parser } from "./reader.ts";

/** The parser that `request` left in the chat process. A process that has lost it is given the request again. */
export function remoteParser(process: ChatProcess, request: RenderRequest, rendering: Rendering): Parser | undefined {
  const { parser } = request;
  if (parser === undefined || !rendering.parser) return undefined;
  return {
    ...rendering.parser,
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

/** One parser for several replies to a prompt. The last of them to release it does. */
export function sharedParser(parser: Parser, replies: number): Parser {
  let open = replies;
  return {
    ...parser,
    release() {
      if (--open === 0) parser.release();
    },
  };
}
