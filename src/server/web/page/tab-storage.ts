/** Reads a value that lasts until the tab closes. If site data is blocked, any use of `sessionStorage` throws. */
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
