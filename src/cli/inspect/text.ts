import { formatBytes } from "../../common/support/units.ts";
import { describeExpertCache } from "../../models/experts.ts";
import { HADAMARD_STAMP } from "../../models/hadamard/stamp.ts";
import type { ExpertReads } from "./expert-reads.ts";
import type { Inspection, Placement } from "./report.ts";

type Row = [label: string, value: string];

/** The text that `engine inspect` prints. */
export function describeInspection(report: Inspection): string {
  const { architecture, layers, experts, parameters, weightBytes, files, trainedContext, hadamardStamp } = report;
  const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format(parameters);
  const bits = ((8 * weightBytes) / parameters).toFixed(2);
  const rows: Row[] = [
    ["Name", report.name],
    ["File", files.length > 1 ? `${report.path} (${files.length} shards)` : report.path],
    ["Architecture", `${architecture}, ${layers} layers${experts > 0 ? `, ${experts} experts` : ""}`],
    ["Weights", `${count} parameters in ${formatBytes(weightBytes)}, ${bits} bits each`],
    ["Context", trainedContext > 0 ? `trained on ${trainedContext} tokens` : "not stated"],
    ...report.types.map(({ type, tensors, bytes }, index): Row => {
      const size = `${formatBytes(bytes).padStart(9)} in ${tensors} tensor${tensors > 1 ? "s" : ""}`;
      return [index === 0 ? "Types" : "", type.padEnd(8) + size];
    }),
    ["Stamp", hadamardStamp === null ? "none" : `Hadamard-rotated (${HADAMARD_STAMP} = ${hadamardStamp})`],
    ...report.devices.flatMap((placement): Row[] => [
      [`On ${placement.device}`, describePlacement(placement)],
      ...describeReads(placement.runs ? placement.expertCache : undefined, experts).map((line): Row => ["", line]),
    ]),
  ];
  // Some of this text comes from the file, so control characters are removed: they could fake a line or control the
  // terminal.
  return rows.map(([label, value]) => label.padEnd(14) + value.replace(/\p{Cc}+/gu, " ")).join("\n");
}

function describePlacement(placement: Placement): string {
  if (!placement.runs) return `does not run: ${placement.reason}`;
  const needs = placement.memory.map(
    ({ pool, bytes, free }) => `${formatBytes(bytes)} of ${pool} (${formatBytes(free)} free)`,
  );
  return `runs in ${needs.join(" and ")} at --ctx-size ${placement.contextSize}`;
}

function describeReads(reads: ExpertReads | undefined, experts: number): string[] {
  if (!reads) return [];
  const lines = [
    `experts are read from disk: ${describeExpertCache(reads, experts)}`,
    `a reply reads about ${formatBytes(reads.tokenBytes)} a token, and a prompt up to ${formatBytes(reads.chunkBytes)} a chunk`,
  ];
  if (!reads.speed) return lines;
  const { bytesPerSecond, replyTokensPerSecond, promptTokensPerSecond } = reads.speed;
  const [reply, prompt] = [replyTokensPerSecond, promptTokensPerSecond].map((rate) => Number(rate.toPrecision(2)));
  const allowed = `about ${reply} tok/s in a reply and ${prompt} tok/s in a long prompt`;
  return [...lines, `the disk reads ${formatBytes(bytesPerSecond)}/s, which allows ${allowed}`];
}
