import { expect, test } from "bun:test";
import { homedir } from "node:os";
import { basename } from "node:path";
import { parseReference } from "../../../src/models/hub/reference.ts";
import { chooseModel, quantizationOf, selectFiles } from "../../../src/models/hub/select.ts";
import { hubSettings } from "../../../src/models/hub/settings.ts";

test.each([
  ["Qwen3-0.6B-Q8_0.gguf", "Q8_0"],
  ["qwen2.5-7b-instruct-q4_k_m-00001-of-00002.gguf", "Q4_K_M"],
  ["Qwen3-30B-A3B-UD-Q4_K_XL.gguf", "UD-Q4_K_XL"],
  ["Model.i1-IQ4_XS.gguf", "IQ4_XS"],
  ["gemma-2b_q4_0_it.gguf", "Q4_0"],
  ["gpt-oss-20b-mxfp4.gguf", "MXFP4"],
  ["BF16/model-00001-of-00002.gguf", "BF16"],
  ["stories15M.gguf", "STORIES15M"],
])("%s is %s", (path, quantization) => expect(quantizationOf(path)).toBe(quantization));

const FILES = [
  "m-BF16.gguf",
  "m-F16.gguf",
  "m-Q4_K_M.gguf",
  "m-Q4_K_M-imat.gguf",
  "m-UD-Q4_K_XL.gguf",
  "Q8_0/m-Q8_0-00001-of-00002.gguf",
  "Q8_0/m-Q8_0-00002-of-00002.gguf",
  "m-Q6_K-00001-of-00002.gguf",
  "mmproj-F32.gguf",
  "mmproj-F16.gguf",
  "mtp-m-Q4_0.gguf",
];

test.each([
  [undefined, ["m-Q4_K_M.gguf"]],
  ["F16", ["m-F16.gguf"]],
  ["Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]],
  ["M-Q4_K_M-IMAT.GGUF", ["m-Q4_K_M-imat.gguf"]],
  ["Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]],
])("asking for %s selects its files and the F16 projector", (quantization, files) => {
  expect(selectFiles(FILES, quantization)?.files).toEqual([...files, "mmproj-F16.gguf"]);
});

test.each(["Q4_K", "Q6_K", "F32", "Q4_0"])("a near name, half a model or a companion is not taken for %s", (wanted) => {
  expect(selectFiles(FILES, wanted)).toBeUndefined();
});

test.each([
  "MTP/m-Q4_K_M.gguf",
  "mtp-m-Q4_K_M.gguf",
  "dspark-m-Q4_K_M.gguf",
  "m-DFlash-Q4_K_M.gguf",
  "draft/m-Q4_K_M.gguf",
  "m.eagle3.Q4_K_M.gguf",
])("the drafter %s is taken by its file's name alone", (drafter) => {
  const files = [drafter, "the-model-itself-Q5_K_M.gguf"];
  expect(selectFiles(files)?.files).toEqual([files[1]]);
  expect([selectFiles(files, "Q4_K_M"), selectFiles([drafter])]).toEqual([undefined, undefined]);
  expect(selectFiles(files, basename(drafter).toUpperCase())?.files).toEqual([drafter]);
});

test("a drafter in shards is taken by its first file's name", () => {
  const files = ["mtp-m-00001-of-00002.gguf", "mtp-m-00002-of-00002.gguf"];
  expect(selectFiles(files, parseReference(`owner/model:${files[0]}`).quantization)?.files).toEqual(files);
});

test("a model with MTP in its name is taken where there is no other", () => {
  expect(selectFiles(["m-MTP-Q4_K_M.gguf"])?.files).toEqual(["m-MTP-Q4_K_M.gguf"]);
  expect(selectFiles(["m-Q8_0-MTP.gguf", "m-UD-Q8_0.gguf"], "Q8_0")?.files).toEqual(["m-UD-Q8_0.gguf"]);
});

test("a projector comes from the model's folder or one above, never from another model's", () => {
  const files = ["2b/m-Q4_0.gguf", "2b/mmproj-F16.gguf", "9b/m-Q8_0.gguf", "9b/mmproj-F32.gguf", "text/m-Q6_K.gguf"];
  expect(selectFiles(files, "Q8_0")?.files).toEqual(["9b/m-Q8_0.gguf", "9b/mmproj-F32.gguf"]);
  expect(selectFiles(files, "Q6_K")?.files).toEqual(["text/m-Q6_K.gguf"]);
  expect(selectFiles([...files, "mmproj-F32.gguf"], "Q6_K")?.files).toEqual(["text/m-Q6_K.gguf", "mmproj-F32.gguf"]);
});

test("a checkpoint comes without other formats, and only when whole", () => {
  const needed = ["config.json", "tokenizer.json", "1_Pooling/config.json", "model-00001-of-00002.safetensors"];
  const others = ["pytorch_model.bin", "onnx/config.json", "consolidated.safetensors", "README.md"];
  expect(selectFiles([...needed, ...others])).toBeUndefined();
  needed.push("model-00002-of-00002.safetensors");
  expect(selectFiles([...needed, ...others])).toEqual({ format: "safetensors", files: needed });
});

test("a reference may be pasted with the hub's address, and never leaves the cache", () => {
  expect(parseReference("https://huggingface.co/a/b.c:q8_0")).toEqual({ repository: "a/b.c", quantization: "Q8_0" });
  for (const text of ["name", "a/b/c", "../b", "a/.."]) expect(() => parseReference(text)).toThrow("not a repository");
});

test("the cache is where Hugging Face's own tools keep it", () => {
  expect(hubSettings({}).cache).toBe(`${homedir()}/.cache/huggingface/hub`);
  expect(hubSettings({ XDG_CACHE_HOME: "/x" }).cache).toBe("/x/huggingface/hub");
  expect(hubSettings({ XDG_CACHE_HOME: "/x", HF_HOME: "/h" }).cache).toBe("/h/hub");
  expect(hubSettings({ HF_HOME: "/h", HF_HUB_CACHE: "/c" }).cache).toBe("/c");
});

test("a fork's quantization is found by its own name, and never stands in for the usual one", () => {
  const paths = ["m-Q4_0_ROCMFP4.gguf", "m-Q4_0_ROCMFP4_FAST.gguf", "long-name-Q8_0.gguf"];
  expect(chooseModel(paths, "Q4_0_ROCMFP4_FAST")).toBe(paths[1]);
  expect(chooseModel(paths, "Q4_0_ROCMFP4")).toBe(paths[0]);
  expect(chooseModel(paths, "Q4_0")).toBeUndefined();
});
