import { split } from "shlex";
import { bySystem } from "./platform.ts";

/** The words of a command as this system's users write it. On Windows a backslash belongs to a path. */
export const commandWords = bySystem<(command: string) => string[]>({
  linux: split,
  windows: (command) => split(command.replace(/[\\%]/g, encodeURIComponent)).map(decodeURIComponent),
});
