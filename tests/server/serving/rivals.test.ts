import { expect, test } from "bun:test";
import { matrixOf } from "../../../src/server/serving/llama-swap/matrix.ts";
import { rivalsOf } from "../../../src/server/serving/rivals.ts";

const MODELS = ["a", "b", "c", "voice", "big", "lone"];
const read = (sets, more = {}) => matrixOf({ sets, vars: { v: "voice" }, ...more }, MODELS, []);

function evicted(matrix, newcomer: string, running: string[]) {
  const offer = (name: string) => ({ name, matrix });
  return rivalsOf(offer(newcomer), running.map(offer)).map(({ name }) => name);
}

test.each([
  ["a", ["voice"], []],
  ["a", ["b", "voice"], ["b"]],
  ["a", ["c", "voice"], ["c"]],
  ["c", ["a", "voice"], ["voice"]],
  ["big", ["a", "voice"], ["a", "voice"]],
  ["lone", ["a"], ["a"]],
  ["a", ["lone"], ["lone"]],
])("in a matrix, %s beside %j unloads %j", (newcomer, running, leaving) => {
  const sets = { pair: "+chat & c | big", spoken: "+chat & v", chat: "(a | b)" };
  expect(evicted(read(sets, { evict_costs: { v: 50 } }), newcomer, running)).toEqual(leaving);
});

test("of two sets that cost the same, the first is kept", () => {
  expect(evicted(read({ one: "a & c", two: "a & b" }), "a", ["b", "c"])).toEqual(["b"]);
});

test("a set that stands for 2^60 others is solved without listing them", () => {
  const sets = Object.fromEntries(Array.from({ length: 60 }, (_, at) => [`s${at + 1}`, `+s${at} & +s${at}`]));
  expect(evicted(read({ ...sets, s0: "a | b" }), "a", ["b", "c"])).toEqual(["c"]);
});

test.each([
  ["a & x", "names x, which is no model"],
  ["a & +x", "names +x, which is no set"],
  ["a | +one", "leads back to +one"],
  ["(a | b", "its end where a closing bracket belongs"],
  ["a & | b", "| where a name belongs"],
  ["a b", "b where & or | belongs"],
  ["", "its end where a name belongs"],
])("the set %j is refused", (one, cause) => expect(() => read({ one })).toThrow(cause));
