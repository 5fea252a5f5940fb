import type { Member } from "./archive.ts";

/**
 * Cuts `whole` around the places where it holds the bytes of `known` members. Returns the pieces between them, and
 * `PATH.pieces`, which lists the files that make it up in order.
 */
export function inPieces(whole: Member, known: Member[]): Member[] {
  const places = known.map((each) => ({ ...each, at: whole.bytes.indexOf(each.bytes) })).sort((a, b) => a.at - b.at);
  const order: string[] = [];
  const rest: Member[] = [];
  let done = 0;
  function keepUntil(end: number): void {
    const path = `pieces/${whole.path}.${rest.length}`;
    rest.push({ path, bytes: whole.bytes.subarray(done, end) });
    order.push(path);
  }
  for (const { path, bytes, at } of places) {
    if (at < done) continue;
    keepUntil(at);
    order.push(path);
    done = at + bytes.length;
  }
  keepUntil(whole.bytes.length);
  return [...rest, { path: `${whole.path}.pieces`, bytes: Buffer.from(order.join("\n")) }];
}

/** The longest run of bytes around the middle third of `one` that `other` holds too. Empty if it lacks that third. */
export function commonMiddle(one: Buffer, other: Buffer): Buffer {
  let [start, end] = [Math.floor(one.length / 3), Math.ceil((2 * one.length) / 3)];
  const found = other.indexOf(one.subarray(start, end));
  if (found < 0) return Buffer.alloc(0);
  const shift = found - start;
  while (start > 0 && one[start - 1] === other[start - 1 + shift]) start--;
  while (end < one.length && one[end] === other[end + shift]) end++;
  return one.subarray(start, end);
}
