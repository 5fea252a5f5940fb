import { expect, test } from "bun:test";
import { homedir } from "node:os";
import { join, relative } from "node:path";
import { resolveModel } from "../../src/models/resolve.ts";
import { scratchFolder } from "../support/scratch.ts";
import { stubModel } from "./gguf/files.ts";

test("a path may have ~, spaces, accents and a colon", async () => {
  const path = await stubModel({}, join(scratchFolder(), "mes modèles", "petit:v2.gguf"));
  expect(await resolveModel({ path: `~/${relative(homedir(), path)}` })).toEqual({ path, name: "petit:v2" });
});

test("a folder gives its only GGUF model with its projector, and asks when there are several", async () => {
  const folder = scratchFolder();
  const path = await stubModel({}, join(folder, "m-Q8_0.gguf"));
  const projector = await stubModel({}, join(folder, "mmproj-F16.gguf"));
  for (const name of ["._m-Q8_0.gguf", "._mmproj-F16.gguf", "._x.safetensors"]) await Bun.write(join(folder, name), "");
  expect(await resolveModel({ path: folder })).toEqual({ name: "m-Q8_0", path, projector });

  await stubModel({}, join(folder, "m-Q4_K_M.gguf"));
  await expect(resolveModel({ path: folder })).rejects.toThrow("holds Q4_K_M, Q8_0");
  expect((await resolveModel({ path: `${folder}:q8_0` })).path).toBe(path);
});

test("a path that leads to no model says why", async () => {
  await expect(resolveModel({ path: join(scratchFolder(), "no.gguf") })).rejects.toThrow("no.gguf does not exist");
  await expect(resolveModel({ path: "owner/name" })).rejects.toThrow("use -hf owner/name");
  await expect(resolveModel({ path: scratchFolder() })).rejects.toThrow("holds neither");
  await expect(resolveModel({ path: `${await stubModel()}:Q8_0` })).rejects.toThrow("run engine quantize");
});
