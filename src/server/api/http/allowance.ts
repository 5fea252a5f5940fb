import { RequestError } from "../../../common/support/errors.ts";
import type { Ledger } from "../../keys/ledger.ts";
import { modelNamed } from "../../serving/names.ts";
import { type ModelListing, type Service, withOverrides } from "../../serving/service.ts";
import { BudgetSpent, HttpError } from "./errors.ts";
import type { Caller } from "./keys.ts";

/**
 * The service as one key may use it: with only its own models, and only while its budget lasts. Every route gets its
 * models from this, so none has to check for itself.
 */
export function withinAllowance(service: Service, caller: Caller | undefined, ledger: Ledger): Service {
  if (!caller?.named?.models && !caller?.named?.daily_tokens) return service;
  const { name: key, models, daily_tokens: budget = Infinity } = caller.named;
  const allows = (model: ModelListing) => models?.some((name) => modelNamed([model], name)) ?? true;

  function requireAllowed(name: string | undefined): void {
    if (!models) return;
    const model = service.lookUp(name);
    if (model && allows(model)) return;
    // The service's own refusal would list the models of other keys.
    const own = `the key ${key} may use ${models.join(", ")}`;
    if (model) throw new HttpError(403, `${own}, and not ${model.name}`);
    if (!name) throw new RequestError("invalid", `name a model: ${own}`, "model");
    throw new RequestError("not_found", `there is no model "${name.slice(0, 200)}": ${own}`, "model");
  }

  return withOverrides(service, {
    list: () => service.list().filter(allows),
    lookUp(name) {
      const model = service.lookUp(name);
      return model && allows(model) ? model : undefined;
    },
    async acquire(name, signal, keepSeconds) {
      requireAllowed(name);
      if (ledger.spentToday(key) >= budget) throw new BudgetSpent(key, budget);
      return service.acquire(name, signal, keepSeconds);
    },
    async unload(name) {
      requireAllowed(name);
      return service.unload(name);
    },
  });
}
