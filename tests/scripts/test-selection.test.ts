import { expect, test } from "bun:test";
import { projectPath } from "../../scripts/build/layout.ts";
import { namedFiles, needsBuild } from "../../scripts/test/selection.ts";

const TLS = "tests/e2e/tls.test.ts";

test.each([[["e2e/tls"]], [[`./${TLS}`]], [[projectPath(TLS)]], [["--bail=1", TLS]], [[TLS, "-t", "no such file"]]])(
  "%j names one file",
  (args) => {
    expect(namedFiles(args)).toEqual([TLS]);
  },
);

test.each([[[]], [["--bail"]], [["-t", "scheduler"]]])("%j does not limit the run to some files", (args) => {
  expect(namedFiles(args)).toEqual([]);
});

test("the scheduler's tests need no build, and those that reach the executable or the libraries do", () => {
  const scheduler = namedFiles(["tests/worker/scheduler"]);
  expect(scheduler).not.toBeEmpty();
  expect(needsBuild(scheduler)).toBe(false);
  expect(needsBuild([...scheduler, TLS])).toBe(true);
  expect(needsBuild(["tests/kernels/operations.test.ts"])).toBe(true);
});
