import PQueue from "p-queue";
import { ChildLost } from "./calls.ts";

interface Children<Peer> {
  /** The child that takes calls. It waits while that is being replaced, and throws if there will be none. */
  usual(): Peer | Promise<Peer>;
  /** A child for second tries alone. Without one they go to the usual child, and new calls wait for them. */
  spare?(): Promise<Peer>;
  /** The error of a call that has ended two children. */
  blame(lost: ChildLost, peer: Peer): Error;
}

/**
 * Calls that outlive the child they were put to. Those that a fault caught go again one at a time and with no other
 * work beside them, which tells the one that caused it from the bystanders.
 */
export class RetriedCalls<Peer extends { ended: Promise<unknown> }> {
  private readonly retries = new PQueue({ concurrency: 1 });

  constructor(private readonly children: Children<Peer>) {}

  get retrying(): boolean {
    return this.retries.pending + this.retries.size > 0;
  }

  async ask<T>(call: (peer: Peer) => Promise<T>): Promise<T> {
    let peer = await this.children.usual();
    while (this.retrying && !this.children.spare) {
      await this.settled();
      peer = await this.children.usual();
    }
    return call(peer).catch((error) => {
      if (!(error instanceof ChildLost)) throw error;
      return this.retries.add(() => peer.ended.then(() => this.askAlone(call)));
    });
  }

  /** Waits until every caught call has been answered or has failed. */
  settled(): Promise<void> {
    return this.retries.onIdle();
  }

  private async askAlone<T>(call: (peer: Peer) => Promise<T>): Promise<T> {
    const peer = await (this.children.spare ?? this.children.usual)();
    try {
      return await call(peer);
    } catch (error) {
      if (!(error instanceof ChildLost)) throw error;
      await peer.ended;
      throw this.children.blame(error, peer);
    }
  }
}
