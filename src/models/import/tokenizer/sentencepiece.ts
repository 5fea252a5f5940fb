import type { Checkpoint } from "../checkpoint.ts";
import { type Token, TokenType } from "./tokens.ts";

const BPE = 2;

/** The pieces of `tokenizer.model`, a protocol buffer, as Llama 2 and its descendants have. */
export async function readSentencePiece(checkpoint: Checkpoint): Promise<Token[]> {
  const model = fieldsOf(Buffer.from(await checkpoint.file("tokenizer.model").bytes()));
  const messages = (number: number) =>
    model.flatMap(([field, value]) => (field === number && Buffer.isBuffer(value) ? [new Map(fieldsOf(value))] : []));
  const [trainer] = messages(2);
  if (trainer?.get(3) !== BPE) throw checkpoint.unknown("a tokenizer.model that is not SentencePiece BPE");

  return messages(1).map((piece) => {
    const score = piece.get(2);
    return {
      text: `${piece.get(1)}`,
      score: Buffer.isBuffer(score) && score.length === 4 ? score.readFloatLE() : 0,
      type: Number(piece.get(3) ?? TokenType.normal),
    };
  });
}

/** A message's fields by number: an integer, or the bytes of anything else. */
function fieldsOf(message: Buffer): [field: number, value: number | Buffer][] {
  let at = 0;
  const integer = (): number => {
    let value = 0;
    for (let scale = 1; at < message.length; scale *= 128) {
      const byte = message[at++] ?? 0;
      if (byte % 128 > 0) value += (byte % 128) * scale;
      if (byte < 128) break;
    }
    return value;
  };
  const take = (length: number): Buffer => {
    at += length;
    return message.subarray(at - length, at);
  };
  const fields: [number, number | Buffer][] = [];
  while (at < message.length) {
    const tag = integer();
    const wireType = tag % 8;
    fields.push([tag >> 3, wireType === 0 ? integer() : take(wireType === 2 ? integer() : wireType === 5 ? 4 : 8)]);
  }
  return fields;
}
