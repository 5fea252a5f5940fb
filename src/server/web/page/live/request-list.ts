import type { Failure } from "../../../../common/support/errors.ts";
import type { Activity, RecentRequest } from "../../activity.ts";
import { partingText } from "../../parting.ts";
import { element, find, setText } from "../dom.ts";
import { compact, duration, facts, promptSize, routeText } from "../format.ts";

const FAILURES: Record<Failure, string> = {
  invalid: "bad request",
  overflow: "prompt too long",
  not_found: "no such model",
  busy: "queue full",
  unavailable: "model unavailable",
  internal: "server fault",
};

const REFUSALS: Record<NonNullable<RecentRequest["refusal"]>, string> = {
  key: "wrong or missing key",
  forbidden: "not allowed",
  budget: "daily budget spent",
  route: "no such route",
  method: "wrong method",
  size: "body too large",
};

/** The latest requests of all clients. Rows are updated in place, which keeps a reader's place and selection. */
export class RequestList {
  private readonly list = find("requests", HTMLElement);
  private rows = new Map<string, Row>();

  update({ requests, models }: Activity): void {
    const loading = models.filter(({ state }) => state === "loading").map(({ id }) => id);
    const rows = new Map<string, Row>();
    for (const request of requests.toReversed()) {
      const key = `${request.time} ${request.id}`;
      const row = this.rows.get(key) ?? new Row(request);
      if (!row.root.isConnected) this.list.prepend(row.root);
      row.update(request, loading);
      rows.set(key, row);
    }
    for (const [key, row] of this.rows) if (!rows.has(key)) row.root.remove();
    this.rows = rows;
  }
}

class Row {
  readonly root: HTMLElement;
  private readonly state = element("span", { className: "state" });
  private readonly cost = element("div");
  private readonly route = element("div");

  constructor({ time, path }: RecentRequest) {
    const clock = element("time", {}, [new Date(time).toLocaleTimeString([], { hourCycle: "h23" })]);
    const title = element("div", { className: "title" }, [clock, element("span", {}, [path]), this.state]);
    this.root = element("li", {}, [title, this.cost, this.route]);
  }

  update(request: RecentRequest, loading: string[]): void {
    const { state, key, model, route } = request;
    const { prompt_tokens: prompt, first_token_ms: wait, tokens_per_second: speed } = request;
    const cost = facts(
      prompt !== undefined && promptSize(prompt, request.cached_tokens),
      wait !== undefined && `first token ${duration(wait)} · ${request.generated_tokens.toLocaleString("en")} out`,
      speed !== undefined && `${compact(speed)} tok/s`,
      partingText(request),
    );
    this.root.className = state;
    setText(this.state, stateText(request, loading));
    setText(this.cost, cost);
    setText(this.route, facts(key && `key ${key}`, model, route && routeText(route)));
  }
}

function stateText({ state, failure, refusal, path, model = "" }: RecentRequest, loading: string[]): string {
  if (refusal === "route" && path.startsWith("/v1/v1/")) return "take /v1 off the base URL";
  if (refusal) return REFUSALS[refusal];
  if (failure) return FAILURES[failure];
  return state === "waiting" && loading.includes(model) ? "loading the model" : state;
}
