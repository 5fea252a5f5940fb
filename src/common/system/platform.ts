/** Picks the implementation for the operating system that this runs on. Only modules in this folder call it. */
export function bySystem<Way>(ways: { linux: Way; windows: Way }): Way {
  return process.platform === "win32" ? ways.windows : ways.linux;
}
