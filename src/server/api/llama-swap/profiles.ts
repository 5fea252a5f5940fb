import { Type } from "@sinclair/typebox";
import { type Endpoint, get, post } from "../http/endpoint.ts";

export const listProfiles = get(["/api/profiles"], "List the profiles of a llama-swap config", ({ service }) => ({
  active: service.redirects?.activeProfile ?? null,
  profiles: (service.redirects?.profiles ?? []).toSorted((a, b) => a.id.localeCompare(b.id)),
}));

const Choice = Type.Object({ name: Type.Optional(Type.Union([Type.String(), Type.Null()])) });

export const activateProfile: Endpoint = {
  ...post(
    ["/api/profiles/active"],
    "Make a profile the active one, or none",
    Choice,
    ({ service }, { name = null }) => {
      service.redirects?.activate(name);
      return { active: service.redirects?.activeProfile ?? null };
    },
  ),
  method: "PUT",
};
