const FLAGS = (await Bun.file("/proc/cpuinfo").text()).match(/^flags.*/m)?.[0].split(" ") ?? [];

/** Whether this processor takes the variant of the CPU backend that has our kernels. */
export const HAS_CPU_KERNELS = ["avx512vbmi", "avx512_vnni", "avx512_bf16"].every((flag) => FLAGS.includes(flag));
