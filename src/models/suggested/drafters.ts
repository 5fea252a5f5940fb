import { existsSync, realpathSync } from "node:fs";
import { basename, join, sep } from "node:path";
import { messageOf } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { repositoryFolder } from "../hub/cache.ts";
import { type FindOptions, findModel } from "../hub/find.ts";
import { parseReference } from "../hub/reference.ts";
import { quantizationOf } from "../hub/select.ts";
import { eachCache, type Hub } from "../hub/settings.ts";
import { SUGGESTED_MODELS, type SuggestedModel } from "./list.ts";

/** Downloads a listed model's drafter, if it has one in a file of its own. The model works without it, so a failure only warns. */
export async function fetchDrafter(hub: Hub, { name, drafter }: SuggestedModel, options: FindOptions): Promise<void> {
  if (!drafter?.repository) return;
  try {
    await findModel(hub, parseReference(drafter.repository), options);
  } catch (error) {
    log.warn(`${name} runs without its drafter until engine pull ${name} gets that: ${messageOf(error)}`);
  }
}

/** The drafter on disk that goes with a model file. Every quantization from a listed repository has the same one. */
export async function downloadedDrafter(hub: Hub, path: string) {
  const file = realpathSync(path);
  const holdsFile = (folder: string) => existsSync(folder) && file.startsWith(realpathSync(folder) + sep);
  const { drafter } =
    SUGGESTED_MODELS.find(
      ({ repository, drafter }) =>
        drafter?.repository &&
        eachCache(hub).some((each) => holdsFile(repositoryFolder(each, parseReference(repository).repository))),
    ) ?? {};
  if (!drafter?.repository) return undefined;
  const options = { projector: false };
  const found = await findModel({ ...hub, offline: true }, parseReference(drafter.repository), options).catch(
    () => undefined,
  );
  if (found?.selection.format !== "gguf") return undefined;
  return {
    kind: drafter.kind === "dflash" ? "dflash" : "mtp",
    path: join(found.folder, found.selection.model),
  } as const;
}

/** The name under which `engine list` shows a model's drafter. */
export function storedDrafterName({ drafter }: SuggestedModel): string | undefined {
  const [repository, file] = drafter?.repository?.split(":") ?? [];
  return file && `${repository}:${quantizationOf(basename(file))}`;
}
