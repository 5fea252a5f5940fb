import { expect, test } from "bun:test";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unitText } from "../../src/tools/service/unit.ts";
import { ENGINE, runEngine, scratchFolder } from "../support/engine.ts";

/** A user whose only `systemctl` is a test double. It records its calls, and shows the state that `STATE` names. */
function user() {
  const home = scratchFolder();
  const double = `#!/bin/sh
echo "$@" >> "${home}/calls"
[ "$STATE" = none ] && echo "Failed to connect to bus" >&2 && exit 1
[ "$2" = show ] && printf 'MainPID=12\\nActiveState=%s\\nUnitFileState=enabled\\n' "\${STATE:-active}"
exit 0`;
  writeFileSync(join(home, "systemctl"), double, { mode: 0o755 });
  const env = { PATH: home, XDG_CONFIG_HOME: home, HF_HOME: join(home, "hub"), HF_TOKEN: "hf_secret" };
  return {
    unit: join(home, "systemd/user/engine.service"),
    calls: () => readFileSync(join(home, "calls"), "utf8").match(/^(?!--user show).+/gm),
    // `--system=off` keeps a service that this machine really has out of the test.
    service: ([command, ...args]: string[], more = {}) =>
      runEngine(["service", command, "--system=off", ...args], { env: { ...env, ...more } }),
  };
}

test("a service is installed with the user's folders and no secret, reported, and removed", async () => {
  const { unit, calls, service } = user();
  expect(await service(["status"])).toMatchObject({ code: 3, stdout: expect.stringContaining("No service") });
  expect((await service(["install", "--", "--port", "9000"])).stderr).toContain("runs on 127.0.0.1, port 9000");
  const text = readFileSync(unit, "utf8");
  expect(text).toContain(`ExecStart=${ENGINE} serve --port 9000\n`);
  expect([/^Environment=HF_HOME=.*hub$/m.test(text), text.includes("hf_secret")]).toEqual([true, false]);
  expect(JSON.parse((await service(["status", "--json"])).stdout)).toMatchObject({ state: "active", pid: 12, unit });
  expect(await service(["status"], { STATE: "failed" })).toMatchObject({
    code: 3,
    stdout: expect.stringContaining("failed"),
  });

  await service(["uninstall"]);
  expect(existsSync(unit)).toBe(false);
  expect(calls().map((call) => call.replace(/^--user | engine.service$/g, ""))).toEqual([
    ...["daemon-reload", "enable", "restart"],
    ...["disable --now", "daemon-reload"],
  ]);
});

test("a wrong flag, a key that would leak or be lost, and a missing manager are refused before anything is written", async () => {
  const { unit, service } = user();
  expect((await service(["install", "--", "--prot", "1"])).stderr).toContain("did you mean --port");
  expect((await service(["install", "--", "--api-key", "k"])).stderr).toContain("engine keys add");
  expect((await service(["install"], { ENGINE_API_KEY: "k" })).stderr).toContain("would not get ENGINE_API_KEY");
  const named = { ENGINE_API_KEY: "k", ENGINE_DATA_DIR: scratchFolder() };
  await runEngine(["keys", "add", "owner"], { env: named });
  expect((await service(["install", "--", "--no-named-keys"], named)).stderr).toContain("would not get ENGINE_API_KEY");
  expect((await service(["install"], { STATE: "none" })).stderr).toContain("Failed to connect to bus");
  expect(existsSync(unit)).toBe(false);
});

test("a service that ends at once is reported, and a unit of the user's own is left alone", async () => {
  const { unit, service } = user();
  expect((await service(["install"], { STATE: "activating" })).stderr).toContain(
    "journalctl --user -u engine says why",
  );
  writeFileSync(unit, "[Service]");
  for (const command of ["install", "uninstall"])
    expect((await service([command])).stderr).toContain("leaves it alone");
  expect(readFileSync(unit, "utf8")).toBe("[Service]");
});

const AWKWARD = {
  command: ["/bin/sh", "serve", "--models", '/my "models"/100%/$HOME', "a\nb", ";"],
  folder: "/my 100% folder",
  environment: { HF_HOME: "/a b/$c%" },
  account: { user: "root", groups: ["video"] },
};

test("spaces, quotes, percent and dollar signs reach the server as they were typed", () => {
  expect(unitText(AWKWARD).split("\n")).toEqual(
    expect.arrayContaining([
      String.raw`ExecStart=/bin/sh serve --models "/my \"models\"/100%%/$$HOME" "a\nb" ";"`,
      "WorkingDirectory=/my 100%% folder",
      'Environment="HF_HOME=/a b/$c%%"',
    ]),
  );
});

test.skipIf(!Bun.which("systemd-analyze"))("systemd finds no fault in a unit", () => {
  for (const account of [AWKWARD.account, undefined]) {
    const path = join(scratchFolder(), "engine.service");
    writeFileSync(path, unitText({ ...AWKWARD, account }));
    const { exitCode, stderr } = Bun.spawnSync(["systemd-analyze", "verify", path]);
    expect([exitCode, `${stderr}`.match(/.*engine\.service.*/g)]).toEqual([0, null]);
  }
});
