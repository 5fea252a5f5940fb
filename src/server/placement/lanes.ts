import type { DeviceProfile } from "../../common/inference/profile.ts";
import type { Target } from "../../common/protocol/load.ts";
import { DoesNotFit, messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import type { Classification } from "../routing/classes.ts";
import { decide, dependsOnClass, reasonFor, type Situation } from "../routing/decide.ts";
import { sameTarget, targetOf } from "../routing/targets.ts";
import { nameOf } from "../supervisor/process.ts";
import type { Supervisor } from "../supervisor/supervisor.ts";
import type { SuperviseLater } from "./supervise.ts";

/** A worker that did not fit is tried again after this long, since memory may have come free. */
const RETRY_MS = 60_000;

/** The worker that a request goes to, and why. */
export interface Lane {
  supervisor: Supervisor;
  /** The worker's target when it was chosen. A fault can move the worker to another. */
  target: Target;
  reason: string;
}

/** One model's workers: the first, and one on each other device that a request has needed. */
export class Lanes {
  private readonly further = new Map<string, Promise<Supervisor | undefined>>();
  private readonly started: Supervisor[] = [];
  private readonly stopped = new AbortController();

  constructor(
    readonly first: Supervisor,
    private readonly situation: Situation,
    private readonly supervise: SuperviseLater,
  ) {}

  get all(): Supervisor[] {
    return [this.first, ...this.started];
  }

  /** Whether the class of a request can change the device that it gets. */
  get dependOnClass(): boolean {
    return dependsOnClass(this.situation);
  }

  /** The best worker for a class of request, which is started if this is its first need. */
  async laneFor(classification?: Classification): Promise<Lane> {
    let missed: DeviceProfile | undefined;
    for (const option of decide(this.situation, classification)) {
      const supervisor = option.kind === "open" ? await this.on(option) : undefined;
      if (option.kind === "open" && supervisor)
        return { supervisor, target: supervisor.target, reason: reasonFor(option, missed) };
      missed ??= option.profile;
    }
    return { supervisor: this.first, target: this.first.target, reason: this.first.target.reason };
  }

  async stop(): Promise<void> {
    this.stopped.abort();
    const further = [...this.further.values()].map(async (starting) => (await starting)?.stop());
    await Promise.all([this.first.stop(), ...further]);
  }

  private async on(option: Parameters<typeof targetOf>[0]): Promise<Supervisor | undefined> {
    const { first } = this;
    if (sameTarget(option, first.target)) return first;
    if (first.passedOver.some((each) => sameTarget(option, each))) return undefined;
    const name = nameOf(option);
    if (!this.further.has(name)) this.further.set(name, this.start(targetOf(option, this.situation)));
    const supervisor = await this.further.get(name);
    return supervisor?.health().status === "failed" ? undefined : supervisor;
  }

  private async start(target: Target): Promise<Supervisor | undefined> {
    const { first, situation, stopped } = this;
    try {
      const supervisor = await this.supervise(situation.settings, [target], { signal: stopped.signal });
      if (supervisor.facts.contextSize < first.facts.contextSize) {
        await supervisor.stop();
        throw new UserError(`it has room for ${supervisor.facts.contextSize} tokens only: lower --ctx-size`);
      }
      this.started.push(supervisor);
      return supervisor;
    } catch (error) {
      if (this.stopped.signal.aborted) return undefined;
      log.warn(`no second worker on ${nameOf(target)}, so its requests go elsewhere: ${messageOf(error)}`);
      if (error instanceof DoesNotFit) setTimeout(() => this.further.delete(nameOf(target)), RETRY_MS).unref();
      return undefined;
    }
  }
}
