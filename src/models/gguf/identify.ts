import { type FileHandle, open } from "node:fs/promises";
import { messageOf, UserError } from "../../common/support/errors.ts";

/** A model of which a part is missing, as it is while it is being copied. */
export class Incomplete extends UserError {}

export function openModelFile(path: string): Promise<FileHandle> {
  return open(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") throw new UserError(`${path} does not exist: check the model's path`);
    throw new UserError(`${path} cannot be read: ${messageOf(error)}`);
  });
}

/** The size of a GGUF file. For anything else it throws an error that says what the path is. */
export async function requireGguf(file: FileHandle, path: string): Promise<number> {
  const stats = await file.stat();
  if (!stats.isFile()) throw new UserError(`${path} is not a file: name a .gguf file`);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(256), 0, 256, 0);
  const start = buffer.toString("utf8", 0, bytesRead);
  if (start === "") throw new Incomplete(`${path} is empty: download it again`);
  if (!start.startsWith("GGUF")) throw new UserError(`${path} ${whatItIs(start)}`);
  return stats.size;
}

function whatItIs(start: string): string {
  if (start.startsWith("version https://git-lfs")) return "is a Git LFS pointer, not the model: run git lfs pull";
  if (start.trimStart().startsWith("<")) {
    return "is an HTML page, not a model: download it with engine pull, or from its /resolve/ link";
  }
  if (start.includes('{"__metadata__"') || start.includes('"dtype"')) {
    return "is a safetensors file: name its folder to have it converted";
  }
  if (/^(tjgg|lmgg|fmgg)/.test(start)) return "is in the old GGML format: get a GGUF file of the model";
  return "is not a GGUF file: name a .gguf file or a safetensors folder";
}
