import { GiB } from "../../common/support/units.ts";
import { physicalCores } from "../../common/system/cores.ts";
import { hostMemory } from "../../common/system/memory.ts";
import type { Machine } from "../../models/suggested/fit.ts";
import { surveyDevices } from "./survey.ts";

/**
 * The GPU with the most memory, or else the CPU. It goes by the memory that there is and not by what is free, since a
 * server unloads one model to make room for another.
 */
export async function thisMachine(): Promise<Machine> {
  const devices = (await surveyDevices()).flatMap(({ devices }) => devices);
  const { total, amd } = hostMemory();
  const installed = Math.min(total, process.constrainedMemory() || Infinity);
  // This much is left to the system and the user's other programs.
  const ram = installed - Math.min(installed / 4, 8 * GiB);
  const gpus = devices.flatMap(({ description, kind, totalBytes }) => {
    if (kind === "gpu") return { description, kind, memoryBytes: totalBytes };
    return kind === "integrated"
      ? { description, kind, memoryBytes: Math.min(totalBytes, ram + (amd?.vramFree ?? 0)) }
      : [];
  });
  const description = devices.find(({ kind }) => kind === "cpu")?.description ?? "the CPU";
  const [best = { description, kind: "cpu", memoryBytes: ram } as const] = gpus.sort(
    (a, b) => b.memoryBytes - a.memoryBytes,
  );
  return { ...best, description: best.description.trim(), cores: physicalCores() };
}
