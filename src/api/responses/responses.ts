import { type Endpoint, post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { answer } from "../replies/answer.ts";
import type { Warn } from "../replies/tools.ts";
import { ResponseObject } from "./output.ts";
import { responsesRequest } from "./request.ts";
import { type Item, ResponsesBody } from "./schema.ts";
import { ResponseStore } from "./store.ts";
import { ResponseStream } from "./stream.ts";
import { toolbox } from "./toolbox.ts";

/** OpenAI's Responses API. */
export function responsesEndpoint(warn: Warn): Endpoint {
  const store = new ResponseStore();
  return post(
    ["/v1/responses", "/responses"],
    "Continue a conversation, as a response",
    ResponsesBody,
    (exchange, body) => {
      const earlier = body.previous_response_id ? store.recall(body.previous_response_id, "previous_response_id") : [];
      const items = [...earlier, ...inputItems(body, store)];
      const tools = toolbox(body.tools ?? [], items, warn);
      const response = new ResponseObject(body, tools, (id, output) => {
        if (body.store === false) return;
        for (const item of output) store.save(item.id, [item]);
        store.save(id, [...items, ...output]);
      });
      return answer(exchange, {
        model: body.model,
        requests: [responsesRequest(body, items, earlier.length, tools)],
        writer: body.stream ? new ResponseStream(response) : undefined,
        whole: ([choice], { lease }) => ({ ...response.finish(choice.transcript.parts, choice), model: lease.name }),
      });
    },
  );
}

function inputItems({ input }: ResponsesBody, store: ResponseStore): Item[] {
  if (typeof input === "string") return [{ role: "user", content: input }];
  const named = new Set<string>();
  return input.flatMap((item, index) => {
    if (item.type !== "item_reference") return item;
    // Each reference gives one item, once, so that a short request cannot unfold into a huge one.
    if (named.has(item.id)) throw invalid(`input[${index}].id`, "names an item that is already in the input");
    named.add(item.id);
    return store.recall(item.id, `input[${index}].id`).slice(-1);
  });
}
