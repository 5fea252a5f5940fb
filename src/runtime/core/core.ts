import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { fileOf, libraryName } from "../../common/system/libraries.ts";
import { BridgeLibrary, cString } from "../library.ts";
import type { Adaptation } from "../manifest.ts";
import { chooseCpuVariant } from "./cpu-variant.ts";
import { encodeOptions } from "./options.ts";
import { CORE_SIGNATURES } from "./signatures.ts";

/** A device as ggml registers it. */
export interface NativeDevice {
  name: string;
  description: string;
  registry: string;
  kind: "cpu" | "gpu" | "integrated" | "accelerator";
  freeBytes: number;
  totalBytes: number;
}

/** The core of one runtime's bridge. A process can hold one runtime only, since libraries are found by name. */
export class Core extends BridgeLibrary<typeof CORE_SIGNATURES> {
  readonly adaptation?: Adaptation;

  constructor(readonly folder: string) {
    super(folder, "core", CORE_SIGNATURES);
    this.adaptation = JSON.parse(readFileSync(join(folder, "runtime.json"), "utf8")).adaptation;
  }

  /** Encodes a model's or a context's options, with the place of each in a llama.cpp of another version. */
  parameters(kind: "model" | "context", options: Parameters<typeof encodeOptions>[0]): Uint8Array {
    const { fields, flags = {} } = this.adaptation?.[kind] ?? {};
    const bytes = Object.entries(flags).flatMap(([name, offset]) =>
      options[name] === undefined ? [] : [offset, Number(options[name])],
    );
    return encodeOptions({ ...options, fields: fields?.join(), bytes: bytes.join() });
  }

  /** Loads the CPU backend that suits this processor best, unless one is loaded or linked in already. */
  loadCpu(): void {
    if (this.devices().some(({ kind }) => kind === "cpu")) return;
    const variants = readdirSync(this.folder)
      .filter((name) => libraryName(name)?.startsWith("ggml-cpu"))
      .map((name) => ({ name, score: this.call.engine_backend_score(cString(join(this.folder, name))) }));
    const best = chooseCpuVariant(variants);
    if (!best) throw new UserError(`no CPU backend in ${this.folder} runs on this processor`);
    this.loadBackend(best.name);
  }

  /** Loads a backend library of this runtime. Throws a `NativeError` that says what it lacks. */
  loadBackend(library: string): void {
    this.bytes(this.call.engine_backend_load(cString(join(this.folder, fileOf(library)))));
  }

  /** Adds the devices of the RPC node at `HOST:PORT`. */
  connect(endpoint: string): void {
    this.bytes(this.call.engine_backend_connect(cString(endpoint)));
  }

  devices(): NativeDevice[] {
    return JSON.parse(this.text(this.call.engine_devices()));
  }
}
