/** A value that outlives a reload and goes with the tab. With site data blocked, even naming the storage throws. */
export function recall(name: string): string | undefined {
  try {
    return sessionStorage.getItem(name) ?? undefined;
  } catch {
    return undefined;
  }
}

export function remember(name: string, value: string): void {
  try {
    sessionStorage.setItem(name, value);
  } catch {
    // The value then lasts until the next reload.
  }
}
