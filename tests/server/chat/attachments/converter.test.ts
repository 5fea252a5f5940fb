import { expect, setSystemTime, test } from "bun:test";
import { deflateSync } from "node:zlib";
import { GiB, MiB } from "../../../../src/common/support/units.ts";
import { Converter } from "../../../../src/server/chat/attachments/converter.ts";
import { pdf } from "../../../support/pdf.ts";

const LIMITS = { seconds: 60, memoryBytes: 2 * GiB, outputBytes: MiB };

async function read(bytes: Buffer, converter = new Converter()) {
  const result = await converter.convert({ format: "pdf", bytes });
  return "bytes" in result ? new TextDecoder().decode(result.bytes) : result;
}

test("a PDF gives its text by page, and says which pages have none", async () => {
  expect(await read(pdf(["déjà vu", "", "end"]))).toBe("[Page 1]\ndéjà vu\n\n[Page 2]\n[no text]\n\n[Page 3]\nend");
});

test("a file that is sent again is not converted again", async () => {
  const converter = new Converter();
  const convert = () => converter.convert({ format: "pdf", bytes: pdf(["a"]) });
  const [first, second] = await Promise.all([convert(), convert()]);
  expect(second).toBe(first);
  expect(await convert()).toBe(first);
});

const JAPANESE = `<< /Type /Font /Subtype /Type0 /BaseFont /Ryumin-Light /Encoding /90ms-RKSJ-H /DescendantFonts [
  << /Type /Font /Subtype /CIDFontType0 /BaseFont /Ryumin-Light
     /CIDSystemInfo << /Registry (Adobe) /Ordering (Japan1) /Supplement 2 >> >> ] >>`;

test.each([
  ["holds no text", pdf([""])],
  ["Invalid PDF", Buffer.from("%PDF-1.4\nand no more")],
  ["CJK character map", pdf(["\x93\xfa\x96\x7b"], JAPANESE)],
])("a PDF that cannot be read says why: %s", async (why, file) => {
  expect(await read(file)).toEqual({ failure: expect.stringContaining(why) });
});

test("a PDF that takes too long, or gives too much, is given up", async () => {
  const failure = { failure: expect.stringContaining("reading it takes over") };
  const slow = pdf(Array(50).fill(deflateSync(Buffer.alloc(16 * MiB, "q Q "))));
  expect(await read(slow, new Converter({ ...LIMITS, seconds: 1 }))).toEqual(failure);
  expect(await read(pdf(Array(99).fill("some words")), new Converter({ ...LIMITS, outputBytes: 99 }))).toEqual(failure);
});

test("a file that ran out of time is tried again, and after two tries only once some minutes have passed", async () => {
  const limits = { ...LIMITS, seconds: 1 };
  const converter = new Converter(limits);
  const within = (seconds: number, text: string) => {
    limits.seconds = seconds;
    return read(pdf([text]), converter);
  };
  const failure = { failure: expect.stringContaining("reading it takes over") };
  expect([await within(0.001, "a"), await within(60, "a")]).toEqual([failure, "[Page 1]\na"]);
  expect([await within(0.001, "b"), await within(0.001, "b"), await within(60, "b")]).toEqual(Array(3).fill(failure));
  setSystemTime(Date.now() + 600_000);
  const later = await within(60, "b").finally(() => setSystemTime());
  expect(later).toBe("[Page 1]\nb");
});
