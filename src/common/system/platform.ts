/** One of two ways to do a thing, by the system that this runs on. Only this folder asks. */
export function bySystem<Way>(ways: { linux: Way; windows: Way }): Way {
  return process.platform === "win32" ? ways.windows : ways.linux;
}
