import { get, post } from "../http/endpoint.ts";
import { AdapterChoice } from "../replies/sampling.ts";
import { withQueriedModel } from "./state.ts";

export const listAdapters = get(["/lora-adapters"], "A model's LoRA adapters and their scales", (exchange) =>
  withQueriedModel(exchange, ({ chat }) => chat.adapters.list()),
);

export const scaleAdapters = post(
  ["/lora-adapters"],
  "Set the default LoRA scales",
  AdapterChoice,
  (exchange, choice) =>
    withQueriedModel(exchange, ({ chat }) => {
      chat.adapters.setDefaults(choice);
      return { success: true };
    }),
);
