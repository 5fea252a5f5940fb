// How near each of our kernels comes to what its device can do, from the times that `engine warm` took.
import { KERNEL_NAMES, type KernelEvidence, type Measurement } from "../../runtime/probes/kernels/measurements.ts";
import type { Finding } from "./doctor.ts";

const UNITS = { memory: { name: "GB/s", size: 1e9 }, matrices: { name: "TFLOP/s", size: 1e12 } };
type Limit = keyof typeof UNITS;

interface Kernels extends Pick<KernelEvidence, "limits"> {
  device: string;
  model?: string;
  verdicts: Measurement[];
}

export function kernelSpeedFindings({ device, model, limits, verdicts }: Kernels): Finding[] {
  const subject = `kernels on ${device}`;
  if (!limits) return [{ subject, found: `not timed for ${model}: engine warm does that` }];
  const rate = (limit: Limit, amount: number) => `${Math.round(amount / UNITS[limit].size)} ${UNITS[limit].name}`;
  const { memory, matrices } = limits;
  const abilities = [
    memory && `reads ${rate("memory", memory)}`,
    matrices && `multiplies at ${rate("matrices", matrices)}`,
  ];
  const timed = verdicts.flatMap(({ work, seconds, speedUp, ...rest }) =>
    work && seconds && speedUp ? [{ ...work, seconds, theirs: speedUp * seconds, name: nameOf(rest) }] : [],
  );
  const rows = [...Map.groupBy(timed, ({ name }) => name)].map(([name, group]) => {
    const sum = (field: "amount" | "seconds" | "theirs") => group.reduce((total, each) => total + each[field], 0);
    const [limit, speed] = [group[0]?.limit ?? "memory", sum("amount") / sum("seconds")];
    const share = limits[limit] && `${Math.round((100 * speed) / limits[limit])}% of the limit`;
    const ratio = `${(sum("theirs") / sum("seconds")).toFixed(2)} times llama.cpp's speed`;
    return { subject: `  ${name}`, found: [rate(limit, speed), share, ratio].filter(Boolean).join(", ") };
  });
  return [
    { subject, found: `for ${model}; the device ${abilities.filter(Boolean).join(" and ") || "was not timed"}` },
    ...rows,
  ];
}

function nameOf({ kernel, shape, keySize, tokens }: Measurement): string {
  const detail = shape ? `prompts, ${shape.type}` : keySize ? `heads of ${keySize}` : tokens && "one token";
  return [KERNEL_NAMES[kernel], detail].filter(Boolean).join(", ");
}
