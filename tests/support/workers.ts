export { mappedLibraries, workerOf } from "./processes.ts";
