import { type Static, Type } from "@sinclair/typebox";
import shipped from "../../../config/route-policy.json";
import type { DeviceProfile } from "../../common/inference/profile.ts";

const CLOSED = { additionalProperties: false };

function policySchema(devices: string[]) {
  const Device = Type.Union(devices.map((name) => Type.Literal(name)));
  const Rule = Type.Optional(Type.Object({ device: Device, why: Type.Optional(Type.String()) }, CLOSED));
  return Type.Object(
    {
      version: Type.Optional(Type.Literal(1)),
      about: Type.Optional(Type.String()),
      min_confidence: Type.Optional(Type.Number({ minimum: 0, maximum: 1, description: "a number from 0 to 1" })),
      default: Type.Optional(Device),
      classes: Type.Optional(Type.Object({ code: Rule, prose: Rule, short: Rule, long_doc: Rule }, CLOSED)),
    },
    CLOSED,
  );
}

type PolicyFile = Static<ReturnType<typeof policySchema>>;

/** Which device each class of request prefers. The gates overrule the shipped policy, but never the user's `own`. */
export type Policy = Required<Pick<PolicyFile, "min_confidence" | "default" | "classes">> & { own: boolean };

export const SHIPPED_POLICY: Policy = { ...shipped, own: false };

/** The policy of `--route-policy`, or without it the shipped one. */
export async function readPolicy(path: string | undefined, profiles: readonly DeviceProfile[]): Promise<Policy> {
  if (path === undefined) return SHIPPED_POLICY;
  const { readUserFile } = await import("../../common/support/user-file.ts");
  const file = readUserFile(path, policySchema(profiles.map(({ name }) => name)));
  return { ...shipped, classes: {}, ...file, own: true };
}
