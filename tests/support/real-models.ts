import { readdir, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { findModel } from "../../src/models/hub/find.ts";
import { hubSettings } from "../../src/models/hub/settings.ts";
import { importCheckpoint } from "../../src/models/import/import.ts";
import { TEST_CACHE } from "./engine.ts";

export const REAL_MODELS = {
  chat: "HuggingFaceTB/SmolLM2-135M-Instruct",
  embedding: "sentence-transformers/all-MiniLM-L6-v2",
  reranker: "cross-encoder/ms-marco-MiniLM-L6-v2",
  speech: "openai/whisper-tiny",
  vision: "HuggingFaceTB/SmolVLM-256M-Instruct",
} as const;

export type RealModel = keyof typeof REAL_MODELS;

/** As `HF_HUB_CACHE`, lets the executable find the models that the tests have downloaded. */
export const TEST_HUB_CACHE = join(TEST_CACHE, "hub");

/** The safetensors folder of a small real model, downloaded once. */
export async function realCheckpoint(kind: RealModel): Promise<string> {
  const { folder } = await findModel({ ...hubSettings(), cache: TEST_HUB_CACHE }, { repository: REAL_MODELS[kind] });
  return kind === "vision" ? withOneTile(folder) : folder;
}

/** The GGUF file of a small real model, and the vision model's projector. Each is converted once. */
export async function realModel(kind: RealModel, quantization?: string) {
  const folder = await realCheckpoint(kind);
  const origin = kind === "vision" ? folder : REAL_MODELS[kind];
  return importCheckpoint({ folder, origin, quantization, root: join(TEST_CACHE, "models") });
}

// As published, SmolVLM cuts an image into 17 tiles, which takes over a minute on two cores.
function withOneTile(snapshot: string): Promise<string> {
  const settings = "preprocessor_config.json";
  return ensureFolder(join(TEST_CACHE, "one-tile", basename(snapshot), "SmolVLM-256M-Instruct"), async (folder) => {
    for (const name of await readdir(snapshot)) {
      if (name !== settings) await symlink(join(snapshot, name), join(folder, name));
    }
    const original = await Bun.file(join(snapshot, settings)).json();
    await Bun.write(join(folder, settings), JSON.stringify({ ...original, size: { longest_edge: 512 } }));
  });
}
