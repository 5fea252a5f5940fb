/** The result of `get`, or undefined if it throws. It is for reading what may be absent, such as a file in `/proc`. */
export function attempt<T>(get: () => T): T | undefined {
  try {
    return get();
  } catch {
    return undefined;
  }
}
