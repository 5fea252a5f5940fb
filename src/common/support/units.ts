export const MiB = 2 ** 20;
export const GiB = 2 ** 30;

/** A size for people: `412 MiB`, `21.4 GiB`. */
export function formatBytes(bytes: number): string {
  if (bytes >= GiB) return `${(bytes / GiB).toFixed(1)} GiB`;
  if (bytes >= MiB) return `${Math.round(bytes / MiB)} MiB`;
  return `${Math.ceil(bytes / 1024)} KiB`;
}
