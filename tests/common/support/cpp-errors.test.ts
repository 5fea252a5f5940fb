import { expect, test } from "bun:test";
import { inPlainWords } from "../../../src/common/support/cpp-errors.ts";

test.each([
  ["what():  std::bad_alloc", "what():  out of memory"],
  ["error loading model: unordered_map::at", "error loading model: an entry that is needed is missing"],
  ["bad: vector::_M_range_check: __n (which is 1) >= this->size() (which is 1)", "bad: an index is out of range"],
  ["vector::_M_default_append", "a size is too large to allocate"],
  ["Error: stoi", "Error: a number is malformed or too large"],
  ["std::exception", "llama.cpp gave no cause"],
  ["vk::Queue::submit: ErrorDeviceLost", "vk::Queue::submit: ErrorDeviceLost"],
  ["cannot open: stol.gguf", "cannot open: stol.gguf"],
])("%j reads as %j", (message, plain) => {
  expect(inPlainWords(message)).toBe(plain);
});
