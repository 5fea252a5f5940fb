const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Formats a number with at most three digits, as in `12.5` and `1.2K`. */
export function compact(value: number): string {
  return COMPACT.format(value);
}

export function duration(milliseconds: number): string {
  return milliseconds < 999.5 ? `${Math.round(milliseconds)} ms` : `${compact(milliseconds / 1000)} s`;
}

export function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

export function tokens(count: number): string {
  return `${count.toLocaleString("en")} ${count === 1 ? "token" : "tokens"}`;
}

/** The size of a prompt, and how much of it was reused. */
export function promptSize(total: number, cached = 0): string {
  return `${total.toLocaleString("en")} in${cached > 0 ? ` (${cached.toLocaleString("en")} cached)` : ""}`;
}

/** Where a request ran, and why. */
export function routeText(route: Partial<Record<"device" | "reason" | "class", string>>): string {
  return `${route.device}${route.class ? ` for ${route.class}` : ""}${route.reason ? ` (${route.reason})` : ""}`;
}

/** Joins facts on one line, and leaves out those that are missing. */
export function facts(...known: (string | false | undefined)[]): string {
  return known.filter(Boolean).join(" · ");
}
