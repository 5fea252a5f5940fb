/** Long enough for a busy machine, and shorter than a test's own time-out, which would not say what it waited for. */
const DEADLINE_MS = 240_000;

/** Polls until `probe` gives something truthy, and throws if it has not done so after `deadlineMs`. */
export async function until<T>(probe: () => T | Promise<T>, deadlineMs = DEADLINE_MS): Promise<NonNullable<T>> {
  // The error is made here, where its stack still names the caller.
  const late = new Error(`waited ${deadlineMs} ms in vain for ${probe}`);
  // Fake timers do not move this clock.
  const deadline = Bun.nanoseconds() + deadlineMs * 1e6;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (Bun.nanoseconds() > deadline) throw late;
    await Bun.sleep(20);
  }
}
