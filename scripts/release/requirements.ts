import { run } from "../build/shell.ts";

/** The oldest system on which some binaries all load. */
export interface Requirements {
  glibc: string;
  /** The newest symbol versions needed from libstdc++. */
  glibcxx: string;
  cxxabi: string;
  /** The system's libraries that they link to, apart from each other. */
  libraries: string[];
}

/** Reads what the dynamic loader will ask for from these ELF files. */
export async function requirementsOf(binaries: string[]): Promise<Requirements> {
  const report = await run(["env", "LC_ALL=C", "readelf", "--wide", "--dynamic", "--version-info", ...binaries]);
  const found = (pattern: RegExp) => [...new Set([...report.matchAll(pattern)].flatMap((match) => match.slice(1)))];
  const newest = (family: string) =>
    found(new RegExp(`Name: ${family}_([\\d.]+)\\s+Flags: none`, "g"))
      .sort((a, b) => a.localeCompare(b, "en", { numeric: true }))
      .at(-1) ?? "none";
  const libraries = found(/Shared library: \[(.+)\]/g)
    .filter((name) => !binaries.some((path) => path.endsWith(`/${name}`)))
    .sort();
  return { glibc: newest("GLIBC"), glibcxx: newest("GLIBCXX"), cxxabi: newest("CXXABI"), libraries };
}

/** The requirements as a Markdown list. */
export function describeRequirements({ glibc, glibcxx, cxxabi, libraries }: Requirements): string {
  return [
    `- Linux on x86-64, with glibc ${glibc} or newer`,
    `- libstdc++ with GLIBCXX_${glibcxx} and CXXABI_${cxxabi}, or newer`,
    `- System libraries: ${libraries.filter((name) => !name.includes("vulkan")).join(", ")}`,
    "- For a GPU: libvulkan.so.1 and the card's Vulkan driver",
    // This is the embedded Bun's floor, from its installation page. llama.cpp picks its CPU kernels at run time.
    "- A processor with SSE4.2 (Intel Nehalem, AMD Bulldozer or newer)",
  ].join("\n");
}
