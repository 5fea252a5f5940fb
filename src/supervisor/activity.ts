import { readFileSync } from "node:fs";

/** A text that changes while a process reads files or touches new memory, as one does that is loading a model. */
export function activityOf(pid?: number): string {
  const fields = procFile(`/proc/${pid}/stat`)
    .replace(/^.*\) /s, "")
    .split(" ");
  // After the name, minor page faults are the eighth field and major ones the tenth.
  return [fields[7], fields[9], procFile(`/proc/${pid}/io`).match(/^rchar: (\d+)/)?.[1]].join();
}

function procFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}
