import { LRUCache } from "lru-cache";
import type { AheadWork, Generation, Prompt, PromptPart, Run, Tokenizing } from "../../common/inference/generation.ts";
import type { EraseScope, Health, Inference, LoadedFacts, SlotStatus } from "../../common/inference/inference.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import { type Classifier, classify, LONG_DOC_BYTES, type RequestClass } from "../routing/classes.ts";
import type { Lane, Lanes } from "./lanes.ts";
import { counting, type SplitRoute } from "./split.ts";

/** The most conversations whose device is remembered. */
const REMEMBERED = 10_000;

type Placement = Lane & { requestClass?: RequestClass };

/** A model on one device or several. Each conversation is classed once, and stays where that sent it. */
export class Router implements Inference {
  /** By a hash of the opening. */
  private readonly conversations = new LRUCache<number | bigint, Promise<Placement>>({ max: REMEMBERED });

  constructor(
    private readonly lanes: Lanes,
    private readonly helpers: { classifier?: Classifier; split?: SplitRoute },
  ) {}

  get facts(): LoadedFacts {
    return this.lanes.first.facts;
  }

  get vocabulary(): Vocabulary {
    return this.lanes.first.vocabulary;
  }

  health(): Health {
    return this.lanes.first.health();
  }

  outdated(): string | undefined {
    const { files } = this.lanes.first;
    files.overwritten();
    return files.outdated;
  }

  tokenize(parts: PromptPart[], addSpecial: boolean, how?: Tokenizing): Promise<Prompt> {
    return this.lanes.first.tokenize(parts, addSpecial, how);
  }

  reserve(places: number): Disposable {
    return this.lanes.first.reserve(places);
  }

  async generate(generation: Generation, signal: AbortSignal): Promise<Run> {
    const { supervisor, reason, requestClass } = await this.placementOf(generation);
    const prefilled = await this.helpers.split?.prefill(supervisor, generation, signal);
    if (!prefilled) return supervisor.generate(generation, signal, { reason, requestClass });
    const run = await supervisor.generate(generation, signal, { reason: `${reason}; ${prefilled.note}`, requestClass });
    return counting(run, prefilled);
  }

  computeAhead(work: AheadWork, signal: AbortSignal): void {
    // If the conversation can no longer be placed, its next request reports that.
    void this.placementOf(work).then(
      ({ supervisor }) => supervisor.computeAhead(work, signal),
      () => {},
    );
  }

  embed(inputs: number[][], signal: AbortSignal): Promise<Float32Array[]> {
    return this.lanes.first.embed(inputs, signal);
  }

  async slots(): Promise<SlotStatus[]> {
    const slots = await Promise.all(this.working().map((supervisor) => supervisor.slots()));
    return slots.flat().map((slot, id) => ({ ...slot, id }));
  }

  async eraseCache(scope: EraseScope): Promise<number> {
    await this.helpers.split?.eraseCache();
    const erased = await Promise.all(this.working().map((supervisor) => supervisor.eraseCache(scope)));
    return erased.reduce((sum, tokens) => sum + tokens, 0);
  }

  async stop(): Promise<void> {
    await Promise.all([this.lanes.stop(), this.helpers.classifier?.stop(), this.helpers.split?.stop()]);
    this.lanes.first.files.close();
  }

  private working() {
    return this.lanes.all.filter((each) => each === this.lanes.first || each.health().status !== "failed");
  }

  private async placementOf(request: Pick<Generation, "opening">): Promise<Placement> {
    const opening = (this.lanes.dependOnClass && request.opening) || "";
    const { conversations } = this;
    const key = Bun.hash(opening.slice(0, LONG_DOC_BYTES));
    const known = conversations.get(key) ?? this.place(opening);
    conversations.set(key, known);
    const placement = await known;
    const { supervisor, target } = placement;
    if (supervisor.target === target && supervisor.health().status !== "failed") return placement;
    // The conversation's device has failed since, so it is placed again.
    const moved = this.place(opening);
    conversations.set(key, moved);
    return moved;
  }

  private async place(opening: string): Promise<Placement> {
    // There is no text for a prompt of token ids, or where all classes get the same device.
    const classification = opening ? await classify(opening, this.helpers.classifier) : undefined;
    return { ...(await this.lanes.laneFor(classification)), requestClass: classification?.requestClass };
  }
}
