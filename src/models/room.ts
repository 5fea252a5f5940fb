import { DoesNotFit } from "../common/support/errors.ts";
import { formatBytes } from "../common/support/units.ts";
import { hostMemory } from "../common/system/memory.ts";

/** Throws `DoesNotFit` unless that much memory is free. It is for models that have no memory plan. */
export function requireRoom(name: string, bytes: number): void {
  const { available, total, amd } = hostMemory();
  const free = available + (amd?.vramFree ?? 0);
  if (bytes <= free) return;
  const message = `${name} needs ${formatBytes(bytes)} and ${formatBytes(free)} is free: close other programs`;
  throw new DoesNotFit(message, !amd && bytes > total);
}
