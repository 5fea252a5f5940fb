import { UserError } from "../../src/common/support/errors.ts";

const COMPILERS = ["c++", "g++", "clang++"];

/** Each need is met by any one of its programs. */
const NEEDS = [
  { programs: COMPILERS, apt: "g++", dnf: "gcc-c++", pacman: "gcc" },
  { programs: ["cmake"], apt: "cmake", dnf: "cmake", pacman: "cmake" },
  { programs: ["ninja", "make"], apt: "ninja-build", dnf: "ninja-build", pacman: "ninja" },
  { programs: ["git"], apt: "git", dnf: "git", pacman: "git" },
  { programs: ["tar"], apt: "tar", dnf: "tar", pacman: "tar" },
];

const INSTALL = { apt: "apt install", dnf: "dnf install", pacman: "pacman -S" };

/** Stops with this system's install line when a program that the native build needs is missing. */
export function requireToolchain(has: (program: string) => boolean = (program) => Bun.which(program) !== null): void {
  const missing = NEEDS.filter((need) => !need.programs.some(has));
  if (missing.length === 0) return;
  const manager = (["dnf", "pacman"] as const).find(has) ?? "apt";
  const packages = missing.map((need) => need[manager]).join(" ");
  throw new UserError(`the build needs ${packages}: run sudo ${INSTALL[manager]} ${packages}`);
}

export function cppCompiler(): string {
  requireToolchain();
  return `${COMPILERS.find((name) => Bun.which(name))}`;
}
