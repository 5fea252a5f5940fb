/** A seeded stream of pseudo-random numbers (Marsaglia's xorshift128). */
export class Random {
  #x: number;
  #y: number;
  #z: number;
  #w: number;

  /** The same parts give the same stream. */
  constructor(...seed: (string | number)[]) {
    const digest = new Bun.CryptoHasher("sha256").update(JSON.stringify(seed)).digest();
    this.#x = digest.readInt32LE(0);
    this.#y = digest.readInt32LE(4);
    this.#z = digest.readInt32LE(8);
    this.#w = digest.readInt32LE(12);
  }

  /** 32 random bits, as a signed integer. */
  bits(): number {
    const mixed = this.#x ^ (this.#x << 11);
    this.#x = this.#y;
    this.#y = this.#z;
    this.#z = this.#w;
    this.#w ^= (this.#w >>> 19) ^ mixed ^ (mixed >>> 8);
    return this.#w;
  }

  /** Uniform from 0 up to 1. */
  fraction(): number {
    return this.bits() / 2 ** 32 + 0.5;
  }

  /** A whole number from 0 up to, but without, `limit`. */
  below(limit: number): number {
    return Math.floor(this.fraction() * limit);
  }

  /** Uniform around zero, with this standard deviation. */
  around(deviation: number): number {
    return (this.fraction() - 0.5) * Math.sqrt(12) * deviation;
  }
}
