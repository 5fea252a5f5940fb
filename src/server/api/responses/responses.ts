import type { Conversation } from "../../chat/types.ts";
import { type Endpoint, type Exchange, endpoint, get, post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { PerCaller } from "../http/per-caller.ts";
import { answer } from "../replies/answer.ts";
import { countInput } from "../replies/count.ts";
import type { Warn } from "../replies/tools.ts";
import { ResponseObject } from "./output.ts";
import { responsesRequest } from "./request.ts";
import { type Item, ResponsesBody } from "./schema.ts";
import { ResponseStore } from "./store.ts";
import { ResponseStream } from "./stream.ts";
import { toolbox } from "./toolbox.ts";

interface Responses extends Record<"create" | "count" | "show" | "remove", Endpoint> {
  conversationOf(exchange: Exchange, body: ResponsesBody): Conversation;
}

/** OpenAI's Responses API. Each key has a store of its own, so no key finds or evicts another's responses. */
export function responsesEndpoints(warn: Warn): Responses {
  const stores = new PerCaller(() => new ResponseStore());

  function read(store: ResponseStore, body: ResponsesBody) {
    const earlier = body.previous_response_id ? store.recall(body.previous_response_id, "previous_response_id") : [];
    const items = [...earlier, ...inputItems(body, store)];
    if (items.some(({ type }) => type === "compaction")) {
      warn("a compaction item is left out, since only OpenAI can decrypt it: the model is told that it is missing");
    }
    const tools = toolbox(body.tools ?? [], items, warn);
    return { items, tools, request: responsesRequest(body, items, earlier.length, tools) };
  }

  function create(exchange: Exchange, body: ResponsesBody) {
    const store = stores.of(exchange.caller);
    const { items, tools, request } = read(store, body);
    const response = new ResponseObject(body, tools, (id, output, whole) => {
      if (body.store === false) return;
      for (const item of output) store.save(item.id, [item]);
      store.save(id, [...items, ...output], whole);
    });
    return answer(exchange, {
      model: body.model,
      requests: [request],
      writer: body.stream ? new ResponseStream(response) : undefined,
      whole([choice], { lease }) {
        response.model = lease.name;
        return response.finish(choice.transcript.parts, choice);
      },
    });
  }

  function conversationOf({ caller }: Exchange, body: ResponsesBody) {
    return read(stores.of(caller), body).request.input;
  }

  async function count(exchange: Exchange, body: ResponsesBody) {
    const input = conversationOf(exchange, body);
    return { object: "response.input_tokens", ...(await countInput(exchange, body.model, input)) };
  }

  function remove({ caller, params: { id = "" } }: Exchange) {
    const store = stores.of(caller);
    store.response(id);
    for (const item of store.recall(id, "id")) {
      if ("id" in item && typeof item.id === "string" && item.id.includes(id.slice("resp_".length)))
        store.forget(item.id);
    }
    store.forget(id);
    return { id, object: "response", deleted: true };
  }

  const stored = ["/v1/responses/:id"];
  return {
    conversationOf,
    create: post(["/v1/responses", "/responses"], "Continue a conversation, as a response", ResponsesBody, create),
    count: post(
      ["/v1/responses/input_tokens", "/responses/input_tokens"],
      "Count a response's input",
      ResponsesBody,
      count,
    ),
    show: get(stored, "A stored response", ({ caller, params: { id = "" } }) => stores.of(caller).response(id)),
    remove: endpoint("DELETE", stored, "Delete a stored response", remove),
  };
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
