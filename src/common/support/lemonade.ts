// The two ways in which engine recognises Lemonade, where it has to do what Lemonade means but does not ask for.

/**
 * Whether Lemonade's CPU recipe started this process. That recipe passes no device flag, because it expects a build of
 * llama-server that has only the CPU. If both recipes point at the same path, they cannot be told apart.
 */
export function isLemonadeCpuLaunch(program = process.argv0, environment = process.env): boolean {
  return program === environment.LEMONADE_LLAMACPP_CPU_BIN && program !== environment.LEMONADE_LLAMACPP_VULKAN_BIN;
}

/** Whether Lemonade sent a request. It erases an idle model's slots only to free memory, so the disk cache can stay. */
export function isLemonadeRequest(headers: Headers): boolean {
  return headers.get("user-agent")?.startsWith("lemon.cpp/") ?? false;
}
