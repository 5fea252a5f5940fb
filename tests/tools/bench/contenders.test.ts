import { expect, test } from "bun:test";
import { contendersOf } from "../../../src/tools/bench/contenders.ts";
import { planSessions, serverFlags } from "../../../src/tools/bench/sessions.ts";
import { workloadNamed } from "../../../src/tools/bench/workloads/catalog.ts";

const BOTH = { model: "m.gguf", llamaServer: process.execPath };

test("flags go to both servers, to one, or to one variant", () => {
  const variant = `plain=A_B=1 --spec-type none --chat-template-kwargs '{"a": 1}'`;
  const lineup = { ...BOTH, flags: "-t 2", engineFlags: "--warm block", peerFlags: "-fa on", engineVariant: [variant] };
  const ours = ["-t", "2", "--warm", "block"];
  expect(contendersOf(lineup)).toMatchObject([
    { name: "engine", flags: ours },
    { name: "plain", flags: [...ours, "--spec-type", "none", "--chat-template-kwargs", '{"a": 1}'], env: { A_B: "1" } },
    { name: "llama-server", flags: ["-t", "2", "-fa", "on"] },
    { name: "llama-server-best", flags: ["-t", "2", "-fa", "on", "-bs", "-cram", "0"] },
  ]);
});

test("a variant replaces the one of its name, and --only picks and orders", () => {
  const lineup = { ...BOTH, peerVariant: ["llama-server-best=-kvu"], only: "llama-server-best,engine" };
  expect(contendersOf(lineup)).toMatchObject([{ name: "llama-server-best", flags: ["-kvu"] }, { name: "engine" }]);
});

test.each([
  [{}, "--model FILE, or --url"],
  [{ url: ["localhost:8080"] }, "not an HTTP address"],
  [{ model: "m.gguf", peerFlags: "-bs" }, "--llama-server PATH"],
  [{ ...BOTH, llamaServer: "/no/such" }, "is not a program"],
  [{ ...BOTH, engineVariant: ["--spec-type=none"] }, "has no name"],
  [{ ...BOTH, engineVariant: ["llama-server=-t 1"] }, "two contenders"],
  [{ ...BOTH, only: "best" }, "the contenders are engine, llama-server, llama-server-best"],
])("%j is refused with the way out", (lineup, message) => {
  expect(() => contendersOf(lineup)).toThrow(message);
});

test("long prompts get a start of their own with one slot, and teams another", () => {
  const sessions = planSessions(["prompt16k", "burst16", "team8", "stall", "prompt8k", "after"].map(workloadNamed));
  expect(sessions.map((session) => serverFlags("m", session, []).join(" "))).toEqual([
    "-m m -c 98304 -np 16",
    "-m m -c 16640 -np 1",
    "-m m -c 124928 -np 8",
  ]);
});

test("a server whose flags set its slots and its context starts once", () => {
  const workloads = ["team8", "burst16", "prompt8k"].map(workloadNamed);
  expect(planSessions(workloads, ["-np", "16", "--ctx-size=262144"])).toMatchObject([{ workloads }]);
  expect(planSessions(workloads, ["-np", "16"])).toHaveLength(3);
});

test("a user's own model, context or slots replace the benchmark's", () => {
  const [session] = planSessions([workloadNamed("single")]);
  expect(serverFlags("m", session, ["--ctx-size=512", "-m", "twin"]).join(" ")).toBe("-np 1 --ctx-size=512 -m twin");
});

test.each(["burst", "burst0", "burst1k", "constructor", "single2", "burst2x8k", "team4x", "team4x0", "team4x2048k"])(
  "%s is no workload",
  (name) => {
    expect(() => workloadNamed(name)).toThrow(name);
  },
);
