import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import type { Model } from "../core/model.ts";
import type { Sampler } from "../core/sampler.ts";
import { BridgeLibrary } from "../library.ts";
import { FORCED_SIGNATURES } from "./signatures.ts";

/** Nearly every place that leaves a choice allows two of these. */
const COMMON_CHARACTERS = ' \n"aeA01';

/** Reads ahead in samplers' grammars. */
export class ForcedTokens {
  private readonly library: BridgeLibrary<typeof FORCED_SIGNATURES>;
  private readonly characters: Int32Array;

  constructor(
    private readonly model: Model,
    vocabulary: Vocabulary,
  ) {
    this.library = new BridgeLibrary(model.core.folder, "forced", FORCED_SIGNATURES);
    const byByte = new Map<number | undefined, number>();
    for (let token = 0; token < vocabulary.size; token++) {
      const bytes = vocabulary.bytes(token);
      if (bytes.length === 1 && !vocabulary.isControl(token)) byByte.set(bytes[0], token);
    }
    const common = [...Buffer.from(COMMON_CHARACTERS)].flatMap((byte) => byByte.get(byte) ?? []);
    this.characters = Int32Array.from(new Set([...common, ...byByte.values()]));
  }

  /** The tokens of the text that must come next. A grammar that is too ambiguous fails its request when it samples. */
  of({ pointer }: Sampler): number[] {
    const { library, characters } = this;
    const status = library.call.engine_forced_tokens(this.model.pointer, pointer, characters, characters.length);
    return status > 0 ? [...library.integers(status)] : [];
  }
}
