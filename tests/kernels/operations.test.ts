import { describe, test } from "bun:test";
import { ALLOWED_ERROR, type Attention, causalChunk, type Operation } from "../../src/runtime/kernels/operations.ts";
import { ALL_KERNELS, PRODUCT_TYPES, VARIANTS } from "../../src/runtime/kernels/selection.ts";
import { canRunKernels } from "../support/vulkan.ts";
import { expectErrorsWithin, onCpu, RUNS, series } from "./compare.ts";
import type { Computation } from "./device-child.ts";
import { RANDOM_OPERATIONS, randomAttention } from "./random-operations.ts";

const { ON_GPU } = process.env;

/** Random operands repeat after this many rows, as `ffi/kernels/operands.cpp` makes them. */
const PERIOD = 251;

const ours = (operation: Operation, selection = ALL_KERNELS): Computation => ({
  device: "Vulkan0",
  selection,
  operation,
});

/** Mesa's software device takes minutes to compile for the largest heads. */
const isQuick = (operation: Operation) => ON_GPU || operation.kind !== "attention" || operation.keySize <= 256;

describe.skipIf(!(await canRunKernels()))("on random shapes", () => {
  test.each(Object.entries(RANDOM_OPERATIONS))("%s gives the CPU's result", async (_kind, make) => {
    const operations = series(make).filter(isQuick);
    await expectErrorsWithin(
      ALLOWED_ERROR,
      operations.map((each) => [ours(each), onCpu(each)]),
    );
  });

  test.each([1, 33, 64, 65, 97, 128])("so do products of %i tokens", async (tokens) => {
    const operations = [RANDOM_OPERATIONS.dense, RANDOM_OPERATIONS.experts].flatMap((make) => series(make).slice(0, 2));
    await expectErrorsWithin(
      ALLOWED_ERROR,
      operations.map((each) => [ours({ ...each, tokens }), onCpu({ ...each, tokens })]),
    );
  });

  test("so does each type of weights, in a row of several blocks", async () => {
    const operations = PRODUCT_TYPES.map((type) => ({ kind: "dense", type, width: 768, rows: 9, tokens: 1 }));
    await expectErrorsWithin(
      ALLOWED_ERROR,
      operations.map((each) => [ours(each), onCpu(each)]),
    );
  });

  test.skipIf(!ON_GPU).each(VARIANTS)("so do prompts with variant %i of the tiles", async (variant) => {
    const operations = PRODUCT_TYPES.flatMap((type) => [
      { kind: "dense", type, width: 256, rows: 9000, tokens: 1000, experts: 1 },
      { kind: "experts", type, width: 512, rows: 264, tokens: 200, experts: 3, choices: 2 },
    ]);
    const attentions = series(randomAttention).map((each) => ({ ...each, chunks: [causalChunk([[3, 200]], 150)] }));
    const selection = {
      ...ALL_KERNELS,
      productVariants: operations.map((shape) => ({ ...shape, variant })),
      attentionVariants: attentions.map(({ keySize }) => ({ keySize, variant })),
    };
    await expectErrorsWithin(
      ALLOWED_ERROR,
      [...operations, ...attentions].map((each) => [ours(each, selection), onCpu(each)]),
    );
  });

  test.each([1, 5, 40, ...(ON_GPU ? [300] : [])])(
    "so do %i tokens whose activations are far beyond the range of f16",
    async (tokens) => {
      const sizes = { kind: "feedForward", type: "q8_0", width: 256, inner: 512, tokens, gain: 600 } as const;
      const operations = [sizes, { ...sizes, upType: "q4_0" }, { ...sizes, experts: 4, choices: 2 }];
      await expectErrorsWithin(
        ALLOWED_ERROR,
        operations.map((each) => [ours(each), onCpu(each)]),
      );
    },
  );

  test("so does a prompt over copies of a quantized cache, which start at one address in two buffers", async () => {
    const heads = { heads: 2, kvHeads: 1, keySize: 64, valueSize: 64, keyType: "q8_0", valueType: "q8_0" };
    const operation = { kind: "attention", ...heads, poolCells: 256, chunks: [causalChunk([[3, 200]], 150)] };
    await expectErrorsWithin(ALLOWED_ERROR, [[ours(operation), onCpu(operation)]]);
  });

  test("so does a prompt that upstream's shader computes over a copy of its cells", async () => {
    const copying = { ...ALL_KERNELS, promptAttention: false };
    const prompt = causalChunk(
      [
        [130, 90],
        [7, 60],
      ],
      70,
    );
    // Mesa's software device takes a minute to compile upstream's shader for large heads.
    const heads = ON_GPU ? {} : { keySize: 64, valueSize: 64 };
    const operations = series(randomAttention)
      .slice(0, RUNS / 4)
      .map((each) => ({ ...each, ...heads, chunks: [...each.chunks, prompt] }));
    await expectErrorsWithin(
      ALLOWED_ERROR,
      operations.map((each) => [ours(each, copying), onCpu(each)]),
    );
  });

  test.each([1, 5, 70])("%i tokens get the same bits wherever their cells lie", async (tokens) => {
    const [base] = series(randomAttention).filter(isQuick);
    const over = (extents: [number, number][]): Attention => ({
      ...base,
      poolCells: 2048,
      chunks: [causalChunk(extents, tokens)],
    });
    const together = over([[0, 600]]);
    const scattered = over([
      [5 * PERIOD, 13],
      [13 + 2 * PERIOD, 290],
      [303 - PERIOD, 297],
    ]);
    const selections = [ALL_KERNELS, { ...ALL_KERNELS, promptAttention: false }];
    await expectErrorsWithin(
      0,
      selections.map((each) => [ours(scattered, each), ours(together, each)]),
    );
  });
});
