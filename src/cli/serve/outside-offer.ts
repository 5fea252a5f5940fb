import { basename } from "node:path";
import type { Metrics } from "../../common/inference/metrics.ts";
import { UsageError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { hideSecrets } from "../../common/support/secrets.ts";
import type { ModelSource } from "../../models/resolve.ts";
import { type EngineProfile, engineNamed, specOn } from "../../server/outside/profiles.ts";
import { secretsOf } from "../../server/outside/secrets.ts";
import type { OutsideSpec } from "../../server/outside/spec.ts";
import type { Offer } from "../../server/serving/offer.ts";
import type { Flags } from "../flags/flag.ts";
import { DEVICE, MEMORY } from "../flags/model-flags.ts";
import { SERVER } from "../flags/server-flags.ts";

export type Loading = Pick<Offer, "path" | "prepare" | "summarize" | "tags" | "outside" | "remote" | "unsized">;

/** The way to load a model that is an outside server. */
export function outsideLoading(name: string, spec: OutsideSpec, metrics: Metrics): Loading {
  const secrets = secretsOf(spec);
  const path = hideSecrets(spec.launch?.command[0] ?? spec.url, secrets);
  // The cause of a failed start goes to the log and to every client that waits.
  const withoutSecrets = (error: unknown): never => {
    if (error instanceof Error) error.message = hideSecrets(error.message, secrets);
    throw error;
  };
  return {
    path,
    outside: true,
    remote: !spec.launch,
    unsized: !spec.launch?.bytes,
    async prepare() {
      const { openOutside } = await import("../../server/outside/open.ts");
      return (options) => openOutside({ name, path }, spec, metrics, options).catch(withoutSecrets);
    },
  };
}

/** The engine of another make that the flags ask for. The NPU is FastFlowLM's, unless an added runtime has it. */
export async function chosenEngine(flags: Flags): Promise<EngineProfile | undefined> {
  const named = flags.get(DEVICE.engine);
  if (named) return engineNamed(named);
  if (flags.get(DEVICE.device)?.toLowerCase() !== "npu") return undefined;
  const { allRuntimes } = await import("../../runtime/installed.ts");
  const { libraryIn } = await import("../../runtime/manifest.ts");
  const { default: npu } = await import("../../../config/devices/npu.json");
  const hasNpu = (await allRuntimes()).some((runtime) => libraryIn(runtime, npu.library));
  return hasNpu ? undefined : engineNamed("fastflowlm");
}

export function engineLoading(
  name: string,
  engine: EngineProfile,
  source: ModelSource,
  flags: Flags,
  metrics: Metrics,
): Loading {
  if (!("path" in source)) throw new UsageError(`${engine.title} takes no -hf: name its ${engine.takes} with -m`);
  if (engine.listensEverywhere) {
    const exposure = `${engine.title} listens on every address and takes no key, so anyone on the network can use it`;
    if (!flags.get(SERVER.exposeEngine)) {
      throw new UsageError(`${exposure}: if a firewall keeps them out, start engine with --expose-engine`);
    }
    log.warn(exposure);
  }
  // A config file's reader takes the tag for a path and puts a folder before it, which is removed again here.
  const model = engine.takes === "tag" ? basename(source.path) : source.path;
  return outsideLoading(name, specOn(engine, model, flags.get(MEMORY.contextSize)), metrics);
}
