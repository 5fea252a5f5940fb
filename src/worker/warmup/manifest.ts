import PQueue from "p-queue";
import { writeAtomically } from "../../common/support/atomic.ts";
import { cachePath } from "../../common/support/paths.ts";

/** A manifest of any other format counts as empty. */
const FORMAT = 1;

/** A driver trims its cache a little now and then. Below this fraction of its recorded size, kernels have been lost. */
const LEAST_CACHE_LEFT = 0.9;

/** Which shapes have been compiled under one key: a runtime, a driver, a model's geometry and the settings. */
export class Manifest {
  /** Shapes that warm-up has run. */
  readonly warm = new Set<string>();
  /** Shapes that a request needed before warm-up had run them. The next warm-up runs them too. */
  readonly met = new Set<string>();
  /** `[tokens, milliseconds]` of a step, once that has been timed. */
  stepCosts?: number[][];
  /** `[tokens, milliseconds]` of one pass of the drafting model. */
  drafterPass?: number[];
  private readonly saves = new PQueue({ concurrency: 1 });
  private changed = false;

  private constructor(
    private readonly path: string,
    private readonly about: object,
    private readonly cacheBytes: () => number,
  ) {}

  /** `cacheBytes` measures the driver's cache, which holds the kernels that the manifest only names. */
  static async open(key: string, about: object, cacheBytes: () => number): Promise<Manifest> {
    const manifest = new Manifest(cachePath("warm", `${key}.json`), about, cacheBytes);
    const stored = await Bun.file(manifest.path)
      .json()
      .catch(() => undefined);
    if (stored?.format !== FORMAT) return manifest;
    const names = (list: unknown) => (Array.isArray(list) ? list.filter((id) => typeof id === "string") : []);
    const kernelsRemain = cacheBytes() >= LEAST_CACHE_LEFT * stored.driverCacheBytes;
    for (const id of kernelsRemain ? names(stored.warm) : []) manifest.warm.add(id);
    for (const id of names(stored.met)) manifest.met.add(id);
    const isPositive = (value: unknown) => Number.isFinite(value) && Number(value) > 0;
    const isPoint = (point: unknown) => Array.isArray(point) && point.length === 2 && point.every(isPositive);
    if (Array.isArray(stored.stepCosts) && stored.stepCosts.every(isPoint)) manifest.stepCosts = stored.stepCosts;
    if (isPoint(stored.drafterPass)) manifest.drafterPass = stored.drafterPass;
    return manifest;
  }

  /** Records a shape, and saves in the background so that an interrupted warm-up resumes. */
  add(list: "warm" | "met", id: string): void {
    if (this[list].has(id)) return;
    this[list].add(id);
    this.changed = true;
    // A failure is reported by `saved`. While serving, it only means that the shape is warmed again later.
    this.saved().catch(() => {});
  }

  /** Resolves once all that has been added is on disk. */
  saved(): Promise<void> {
    return this.saves.add(() => this.save());
  }

  private async save(): Promise<void> {
    if (!this.changed) return;
    this.changed = false;
    const { warm, met, about, stepCosts, drafterPass } = this;
    const content = {
      format: FORMAT,
      ...about,
      driverCacheBytes: this.cacheBytes(),
      warm: [...warm],
      met: [...met],
      stepCosts,
      drafterPass,
    };
    await writeAtomically(this.path, (temporary) => Bun.write(temporary, JSON.stringify(content))).catch((error) => {
      this.changed = true;
      throw error;
    });
  }
}
