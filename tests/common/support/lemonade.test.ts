import { expect, test } from "bun:test";
import { isLemonadeCpuLaunch, isLemonadeRequest } from "../../../src/common/support/lemonade.ts";

test.each([
  [{ LEMONADE_LLAMACPP_CPU_BIN: "/bin/a" }, true],
  [{ LEMONADE_LLAMACPP_CPU_BIN: "/bin/a", LEMONADE_LLAMACPP_VULKAN_BIN: "/bin/b" }, true],
  [{ LEMONADE_LLAMACPP_CPU_BIN: "/bin/a", LEMONADE_LLAMACPP_VULKAN_BIN: "/bin/a" }, false],
  [{}, false],
])("a launch is the CPU recipe's when only that recipe names the program (%j)", (environment, expected) => {
  expect(isLemonadeCpuLaunch("/bin/a", environment)).toBe(expected);
});

test("Lemonade's requests are known by their user agent", () => {
  const agents = [
    new Headers({ "user-agent": "lemon.cpp/1.0" }),
    new Headers({ "user-agent": "curl/8" }),
    new Headers(),
  ];
  expect(agents.map(isLemonadeRequest)).toEqual([true, false, false]);
});
