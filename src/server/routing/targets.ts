import type { ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { Target } from "../../common/protocol/load.ts";
import { type ModelFacts, readFacts } from "../../models/facts.ts";
import { allRuntimes } from "../../runtime/installed.ts";
import { decide, type Option, type Situation } from "./decide.ts";
import { environmentOf } from "./environment.ts";
import { readPolicy } from "./policy.ts";
import { isAutomatic, profilesOf } from "./profiles.ts";
import { EMPTY_REGISTRY, readRegistry } from "./registry.ts";
import type { RoutedModel } from "./requirements.ts";

/** Reads what a decision rests on. */
export async function situationOf(settings: ModelSettings, facts: ModelFacts): Promise<Situation> {
  const automatic = isAutomatic(settings.device);
  const [runtimes, registry, model] = await Promise.all([
    allRuntimes(),
    automatic ? readRegistry() : EMPTY_REGISTRY,
    routedModel(settings, facts),
  ]);
  return { settings, model, runtimes, registry, policy: await readPolicy(settings.routePolicy, profilesOf(runtimes)) };
}

/** Where a model may run, best first. Whether a device is really there shows only when its worker starts. */
export async function chooseTargets(settings: ModelSettings): Promise<Target[]> {
  return targetsOf(await situationOf(settings, await readFacts(settings.path)));
}

export function targetsOf(situation: Situation): Target[] {
  const options = decide(situation);
  const targets = options.flatMap((option) => (option.kind === "open" ? targetOf(option, situation) : []));
  if (targets.length > 0) return targets;
  const closed = options.filter((option) => option.kind === "closed");
  throw new DeviceAbsent((closed.find(({ runtime }) => runtime) ?? closed[0])?.why ?? "no device can run this model");
}

export function targetOf(
  { kind, ...option }: Extract<Option, { kind: "open" }>,
  { model, settings }: Situation,
): Target {
  const environment = environmentOf(option.profile, option.runtime, model.rotated);
  // Only our own RPC backend asks a node what it can run. Any other would send it attention by rows, which Vulkan gets wrong.
  const blind = settings.rpc.length > 0 && !option.runtime.traits.asksNodes;
  return { ...option, environment: blind ? { ...environment, LLAMA_KV_ROWS_DISABLE: "1" } : environment };
}

export function sameTarget(a: Pick<Target, "profile" | "runtime">, b: Pick<Target, "profile" | "runtime">): boolean {
  return a.profile.name === b.profile.name && a.runtime.folder === b.runtime.folder;
}

export async function routedModel({ draft, projector }: ModelSettings, facts: ModelFacts): Promise<RoutedModel> {
  const rotated = facts.hadamardStamp !== undefined;
  const paths = rotated
    ? ["path" in draft ? draft.path : undefined, projector?.path].flatMap((path) => path ?? [])
    : [];
  const companions = await Promise.all(paths.map(readFacts));
  const plain = companions.find(({ tensorTypes, hadamardStamp }) => tensorTypes.Q4_0 && hadamardStamp === undefined);
  return { architecture: facts.architecture, experts: facts.experts, rotated, plainCompanion: plain?.path };
}
