import type { DeviceProfile } from "../../common/inference/profile.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { UsageError } from "../../common/support/errors.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { libraryIn, type Runtime } from "../../runtime/manifest.ts";
import type { Classification } from "./classes.ts";
import type { Policy } from "./policy.ts";
import { FALLBACKS, isAutomatic, parseDevice, profilesOf } from "./profiles.ts";
import type { Place, Registry } from "./registry.ts";
import { deviceObjection, type RoutedModel, runtimeObjection } from "./requirements.ts";

/** All that a decision rests on. */
export interface Situation {
  settings: ModelSettings;
  model: RoutedModel;
  runtimes: readonly Runtime[];
  policy: Policy;
  registry: Registry;
}

/** A device on one runtime, and why it is there in the order or why it is out of it. */
export type Option =
  | { kind: "open"; profile: DeviceProfile; runtime: Runtime; deviceNames?: string[]; reason: string }
  | { kind: "closed"; profile: DeviceProfile; runtime?: Runtime; why: string };

interface Preference {
  device: string;
  /** Set where the reason holds for one runtime only. */
  runtimeHash?: string;
  reason: string;
}

const WON = "it passed the five gates against";

/**
 * Where a model, or one class of its requests, should run: the first open option whose device turns out to be there.
 * It reads nothing and starts nothing.
 */
export function decide(situation: Situation, classification?: Classification): Option[] {
  const { settings } = situation;
  const profiles = profilesOf(situation.runtimes);
  const runtimes = chosenRuntimes(situation);
  const automatic = isAutomatic(settings.device);
  const wanted: Preference[] = automatic
    ? preferences(situation, classification)
    : [{ device: settings.device, reason: "--device" }];

  const options = wanted.flatMap(({ device, runtimeHash, reason }): Option[] => {
    const { profile, deviceNames } = parseDevice(device, profiles);
    const holders = runtimes.filter((runtime) => holds(runtime, profile));
    if (holders.length === 0) return [{ kind: "closed", profile, why: lackOfRuntime(profile, settings.runtime) }];
    return holders
      .filter(({ manifest }) => manifest.hash === (runtimeHash ?? manifest.hash))
      .map((runtime) => {
        const why =
          runtimeObjection(runtime, settings) ??
          deviceObjection(profile, settings, situation.model) ??
          (automatic ? failedCheck(situation, profile, runtime) : undefined);
        return why
          ? { kind: "closed", profile, runtime, why }
          : { kind: "open", profile, runtime, deviceNames, reason };
      });
  });
  const first = (option: Option) =>
    options.find(({ profile, runtime }) => profile === option.profile && runtime === option.runtime);
  return options.filter((option) => first(option) === option);
}

/** Whether any class of request prefers another device than the rest do. If none does, no request need be classed. */
export function dependsOnClass({ settings, policy }: Pick<Situation, "settings" | "policy">): boolean {
  return isAutomatic(settings.device) && Object.values(policy.classes).some(({ device }) => device !== policy.default);
}

/** Why an option is taken. `missed` is a better device that was unavailable, which a win in the gates outweighs. */
export function reasonFor({ reason }: { reason: string }, missed?: { name: string }): string {
  return missed && !reason.startsWith(WON) ? `${missed.name} is unavailable` : reason;
}

export function holds(runtime: Runtime, { library }: DeviceProfile): boolean {
  return library === undefined || libraryIn(runtime, library) !== undefined;
}

export function lackOfRuntime({ name, library, source }: DeviceProfile, chosen?: string): string {
  const lack = chosen ? `the runtime ${chosen} has no ${library}` : `no runtime has ${library}`;
  return `${lack}: run engine runtime add ${name} DIR on ${source ?? "a llama.cpp build that has it"}`;
}

function chosenRuntimes({ settings, runtimes }: Situation): readonly Runtime[] {
  if (settings.runtime === undefined) return runtimes;
  const chosen = runtimes.filter(({ manifest }) => manifest.name === settings.runtime);
  if (chosen.length > 0) return chosen;
  const names = runtimes.map(({ manifest }) => manifest.name).join(", ");
  throw new UsageError(`--runtime ${settings.runtime} is not known: use ${names}, or add it with engine runtime add`);
}

function preferences(situation: Situation, classification?: Classification): Preference[] {
  const { model, policy, runtimes } = situation;
  const rotating = profilesOf(runtimes).filter((each) => each.rotated && runtimes.some((one) => holds(one, each)));
  const sure = classification && classification.confidence >= policy.min_confidence;
  const rule = sure ? policy.classes[classification.requestClass] : undefined;
  const order = [
    ...(model.rotated ? rotating.map(({ name }) => ({ device: name, reason: "the file is Hadamard-rotated" })) : []),
    ...(rule ? [{ device: rule.device, reason: rule.why || "the policy's device for the class" }] : []),
    { device: policy.default, reason: "the default device" },
    ...FALLBACKS.map((device) => ({ device, reason: `${policy.default} is unavailable` })),
  ];
  return policy.own ? order : order.flatMap((each) => [...winnersOver(each.device, situation), each]);
}

/** The devices that passed the gates against `device`, provided that neither runtime has changed since. */
function winnersOver(device: string, { registry, runtimes }: Situation): Preference[] {
  const current = ({ runtimeHash }: Place) => runtimes.some(({ manifest }) => manifest.hash === runtimeHash);
  return registry.gates
    .filter(
      ({ passed, candidate, baseline }) => passed && baseline.device === device && [candidate, baseline].every(current),
    )
    .map(({ candidate }) => ({ ...candidate, reason: `${WON} ${device}` }));
}

// A failed check holds until a new one passes, even after an update. The built-in CPU is never ruled out.
function failedCheck({ registry, model }: Situation, { name, library }: DeviceProfile, { manifest }: Runtime) {
  const failed = registry.checks.some(
    ({ device, runtime, architecture, result }) =>
      result === "failed" && device === name && runtime === manifest.name && architecture === model.architecture,
  );
  if (!failed || (library === undefined && manifest.name === BUILT_IN)) return undefined;
  return `${name} failed engine check on ${model.architecture}: run that again, or insist with --device ${name}`;
}
