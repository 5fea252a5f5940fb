// Reads what RADV prints of each shader that it compiles: its assembly, and then llama.cpp's list of its statistics.

export interface Compiled {
  name: string;
  registers: number;
  subgroupsPerSimd: number;
  spilled: number;
  /** Counts in the shader's main loop, for each of its matrix operations. Other shaders have none. */
  loop?: { instructions: number; sharedLoads: number; waits: number };
}

const STATISTICS = /pipeline stats for (\S+):\n((?:ggml_vulkan: {3}.*\n)+)/g;

export function compiledIn(log: string): Compiled[] {
  let end = 0;
  return [...log.matchAll(STATISTICS)].map(({ 0: whole, 1: name = "", 2: statistics = "", index }) => {
    const assembly = log.slice(end, index);
    end = index + whole.length;
    const figure = (label: string) => Number(statistics.match(`:   ${label}: (\\d+)`)?.[1]);
    return {
      name,
      registers: figure("VGPRs"),
      subgroupsPerSimd: figure("Subgroups per SIMD"),
      spilled: figure("Spilled SGPRs") + figure("Spilled VGPRs") + figure("Scratch size"),
      loop: mainLoop(assembly.split("\n")),
    };
  });
}

/** The main loop is the shortest of those with the most matrix operations. Each of its branches counts as taken. */
function mainLoop(lines: string[]): Compiled["loop"] {
  const labels = new Map(lines.flatMap((line, index) => (/^BB\d+:/.test(line) ? [[line.split(":")[0], index]] : [])));
  const loops = lines.flatMap((line, last) => {
    const first = labels.get(line.match(/^\s+s_c?branch\w* (BB\d+)/)?.[1]);
    if (first === undefined || first > last) return [];
    const count = (pattern: RegExp) => lines.slice(first, last + 1).filter((each) => pattern.test(each)).length;
    // The last two only tell the hardware when the next instruction can start.
    const instructions = count(/^\s+[a-z]/) - count(/^\s+(s_wait|s_delay_alu|s_clause)/);
    return {
      matrices: count(/^\s+v_wmma/),
      instructions,
      loads: count(/^\s+ds_(load|read)/),
      waits: count(/^\s+s_waitcnt /),
    };
  });
  const [main] = loops.sort((a, b) => b.matrices - a.matrices || a.instructions - b.instructions);
  if (!main?.matrices) return undefined;
  const each = (count: number) => Number((count / main.matrices).toFixed(1));
  return { instructions: each(main.instructions), sharedLoads: each(main.loads), waits: each(main.waits) };
}
