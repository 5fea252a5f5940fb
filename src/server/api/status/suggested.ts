import { bestSuggestions, type Machine } from "../../../models/suggested/fit.ts";
import type { SuggestedModels } from "../../web/listed-model.ts";
import { type Endpoint, get } from "../http/endpoint.ts";

export function suggestedEndpoint(): Endpoint {
  // Finding the devices starts a process for each, so it is done once.
  let machine: Promise<Machine> | undefined;
  return get(
    ["/models/suggested"],
    "The models that suit this machine",
    async ({ service }): Promise<SuggestedModels> => {
      if (!service.download) return { suggestions: [] };
      machine ??= import("../../placement/machine.ts").then(({ thisMachine }) => thisMachine());
      return { device: (await machine).description, suggestions: bestSuggestions(await machine) };
    },
  );
}
