/** Leaves the gate. Calling it again does nothing. */
export type Leave = () => void;

/** Lets one owner in at a time, in the order in which they asked. */
export class Gate<Owner> {
  /** The first place is inside the gate, and the others wait. */
  private readonly places: { owner: Owner; admit(): void }[] = [];

  /** `onWait` is called whenever someone starts to wait. */
  constructor(private readonly onWait?: () => void) {}

  get inside(): Owner | undefined {
    return this.places[0]?.owner;
  }

  get waiting(): Owner[] {
    return this.places.slice(1).map(({ owner }) => owner);
  }

  /** Runs `work` in the owner's turn. */
  async pass<T>(owner: Owner, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const leave = await this.enter(owner, signal);
    try {
      return await work();
    } finally {
      leave();
    }
  }

  /**
   * Waits for the owner's turn, or rejects when `signal` aborts. An abort after that does not end the turn, because
   * cancelled work holds its memory until it has stopped.
   */
  async enter(owner: Owner, signal?: AbortSignal): Promise<Leave> {
    signal?.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const place = { owner, admit: resolve };
    const leave = () => {
      const index = this.places.indexOf(place);
      if (index >= 0) this.places.splice(index, 1);
      this.places[0]?.admit();
    };
    const giveUp = () => reject(signal?.reason);
    signal?.addEventListener("abort", giveUp);
    if (this.places.push(place) === 1) resolve();
    else this.onWait?.();
    try {
      await promise;
      return leave;
    } catch (error) {
      leave();
      throw error;
    } finally {
      signal?.removeEventListener("abort", giveUp);
    }
  }
}
