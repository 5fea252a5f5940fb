import { formatBytes } from "../../common/support/units.ts";
import type { RouteStatus } from "../../server/placement/survey.ts";

/** Aligns rows with spaces and no borders, so that scripts can cut them. A row's last cell does not widen its column. */
export function columns(rows: string[][]): string {
  const width = (column: number) =>
    Math.max(...rows.map((row) => (column < row.length - 1 ? (row[column]?.length ?? 0) : 0)));
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(width(column)))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

/** A table of the devices that are there, and then a line for each route that is absent. */
export function describeRoutes(routes: RouteStatus[]): string {
  const present = routes.flatMap(({ name, runtime = "", devices }) =>
    devices.map((device) => {
      const memory = `${formatBytes(device.freeBytes)} of ${formatBytes(device.totalBytes)}`;
      return [name, device.name, runtime, memory, device.description.trim()];
    }),
  );
  const absent = routes.flatMap(({ name, runtime, absent }) =>
    absent ? `${name} is absent${runtime ? ` on the runtime ${runtime}` : ""}: ${absent}` : [],
  );
  const table = columns([["ROUTE", "DEVICE", "RUNTIME", "FREE MEMORY", "DESCRIPTION"], ...present]);
  return absent.length > 0 ? `${table}\n\n${absent.join("\n")}` : table;
}
