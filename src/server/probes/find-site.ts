import { within } from "../../common/ipc/restartable.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { PROBER_SECONDS, startProber } from "../../runtime/probes/prober.ts";
import type { Site } from "../../runtime/probes/verdict.ts";
import { loadFailure } from "../supervisor/process.ts";

/** Asks a child which driver and device a spec would run on, since the server's own process loads no native code. */
export async function findSite({ target, settings }: LoadSpec): Promise<Site> {
  const prober = startProber(target);
  try {
    const site = prober.calls.call("site", { target, split: settings.split });
    return await within(prober, { seconds: PROBER_SECONDS }, site);
  } catch (error) {
    throw loadFailure(error, target, "looking at its device");
  } finally {
    await prober.kill();
  }
}
