// llama.cpp saves a slot as a prefix, the number of KV pools, and each pool's count of cells. A count that is not 0 is
// followed by columns: a record for each cell, which starts with its position, and then the rows of each tensor. Any
// recurrent state comes last. The sizes differ between versions, so they are read off a sample.
import { NativeError } from "../library.ts";

/** Cells that lie side by side in a state, as their bytes in each column. */
export interface Cells {
  count: number;
  columns: Uint8Array[];
}

interface Column {
  /** The bytes that come before the column's cells. They are the same in every state of one context. */
  heading: Buffer;
  cellBytes: number;
}

const WORD = 4;

/** The size of a tensor's heading, which holds its type and then the size of its rows as 64 bits. */
const TENSOR_HEADING = 3 * WORD;

/** The sizes to try for a cell's record, and for the header between the records and the first tensor. */
const SIZES = Array.from({ length: 16 }, (_, index) => (index + 1) * WORD);

/** Takes the states of one context apart and puts others together, for any number of pools. */
export class StateFormat {
  private constructor(
    private readonly prefix: Buffer,
    private readonly columns: Column[],
    /** The bytes that follow the pools in a state that has no recurrent part. */
    private readonly plainEnd: Buffer,
  ) {}

  /**
   * Learns the format from two states of the first slot of a context with this many `pools`: one `empty`, and a
   * `sample` with a few tokens. Returns nothing if they are not laid out as described above.
   */
  static of(pools: number, empty: Uint8Array, sample: Uint8Array): StateFormat | undefined {
    const [blank, filled] = [bufferOf(empty), bufferOf(sample)];
    const at = blank.indexOf(wordsOf([pools, ...Array(pools).fill(0)]));
    if (at < 0) return undefined;
    const [start, plainEnd] = [at + 2 * WORD, blank.subarray(at + (1 + pools) * WORD)];
    const body = filled.subarray(start, start + filled.length - blank.length);
    const count = filled.readUInt32LE(at + WORD);
    const positions = Array.from({ length: count }, (_, cell) => cell);
    const hasPositions = (record: number) =>
      count * record <= body.length && positions.every((cell) => body.readInt32LE(cell * record) === cell);
    for (const record of SIZES.filter(hasPositions)) {
      for (const header of SIZES) {
        const tensors = tensorsIn(body.subarray(count * record), header, count);
        const records = { heading: Buffer.alloc(0), cellBytes: record };
        if (tensors) return new StateFormat(blank.subarray(0, at), [records, ...tensors], plainEnd);
      }
    }
    return undefined;
  }

  get cellBytes(): number {
    return this.columns.reduce((sum, { cellBytes }) => sum + cellBytes, 0);
  }

  /** A state's cells. Throws a `NativeError` for one of another format. */
  read(bytes: Uint8Array): Cells {
    const state = bufferOf(bytes);
    let at = this.prefix.length;
    function take(length: number): Buffer {
      at += length;
      if (at > state.length) throw new NativeError("the state is cut short");
      return state.subarray(at - length, at);
    }
    let cells: Cells = { count: 0, columns: [] };
    for (let pools = take(WORD).readUInt32LE(); pools > 0; pools--) {
      const count = take(WORD).readUInt32LE();
      const column = ({ heading, cellBytes }: Column) => {
        if (!take(heading.length).equals(heading)) throw new NativeError("the state is of another model or runtime");
        return take(count * cellBytes);
      };
      if (count > 0) cells = { count, columns: this.columns.map(column) };
    }
    return cells;
  }

  /** The runs of `cells` whose positions lie from `start` up to `end`. */
  between(cells: Cells, start: number, end: number): Cells[] {
    const records = bufferOf(cells.columns[0] ?? new Uint8Array());
    const isWanted = (cell: number) => {
      const position = records.readInt32LE((cell * records.length) / cells.count);
      return position >= start && position < end;
    };
    const runs: Cells[] = [];
    for (let first = 0, last = 0; first < cells.count; first = ++last) {
      while (last < cells.count && isWanted(last)) last++;
      if (last > first) runs.push(slice(cells, first, last));
    }
    return runs;
  }

  /** A state with these cells and no recurrent part, for a context of so many pools. Any slot can load it. */
  write(runs: Cells[], pools: number): Buffer {
    const count = runs.reduce((sum, run) => sum + run.count, 0);
    const columns = this.columns.flatMap(({ heading }, index) => [
      heading,
      ...runs.flatMap(({ columns }) => columns[index] ?? []),
    ]);
    const others = wordsOf(Array(pools - 1).fill(0));
    return Buffer.concat([this.prefix, wordsOf([pools, count]), ...(count > 0 ? columns : []), others, this.plainEnd]);
  }
}

/** The columns of `bytes`, if it is a header and then whole tensors of `count` rows. */
function tensorsIn(bytes: Buffer, header: number, count: number): Column[] | undefined {
  const columns: Column[] = [];
  let at = 0;
  for (let rows = header + TENSOR_HEADING; rows <= bytes.length; rows = at + TENSOR_HEADING) {
    const cellBytes = Number(bytes.readBigUInt64LE(rows - 2 * WORD));
    if (cellBytes === 0) return undefined;
    columns.push({ heading: Buffer.from(bytes.subarray(at, rows)), cellBytes });
    at = rows + count * cellBytes;
  }
  return at > 0 && at === bytes.length ? columns : undefined;
}

function slice({ count, columns }: Cells, first: number, last: number): Cells {
  const part = (column: Uint8Array) => column.subarray((column.length / count) * first, (column.length / count) * last);
  return { count: last - first, columns: columns.map(part) };
}

function wordsOf(numbers: number[]): Buffer {
  return Buffer.from(Uint32Array.from(numbers).buffer);
}

function bufferOf({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}
