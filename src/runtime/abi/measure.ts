// Finds where a llama.cpp keeps its parameters when its headers are gone, but a core that was compiled against them is
// left. That core is given each option with two values, and the option's field is where the bytes follow the value.
import type { Adaptation } from "../manifest.ts";
import type { Field } from "./fields.ts";
import { type Needs, STRUCTURES } from "./needs.ts";

type Kind = keyof typeof STRUCTURES;

/** Gives the core these options. Returns the library's defaults, and the structure that the core passed to it. */
export type Observe = (kind: Kind, options: Record<string, string | number>) => { defaults: Buffer; passed: Buffer };

/** The options that a core cannot do without. */
const LEAST_OPTIONS = { type_k: "f16", type_v: "f16" };

/** These fields have no option of their own. Each is the second field that the named option sets. */
const SECOND_OF: Record<string, string> = { n_ubatch: "n_batch", n_threads_batch: "n_threads" };

/** No option leads to these fields. Each is taken to lie as far from the named field as it does in our version. */
const BESIDE: Record<string, string> = {
  split_mode: "n_gpu_layers",
  tensor_split: "vocab_only",
  progress_callback: "vocab_only",
  kv_overrides: "vocab_only",
  swa_full: "kv_unified",
};

/** These open the model's parameters in every version. */
const LEADING = ["devices", "tensor_buft_overrides"];

/** Every core changes these from their defaults, which confirms the places that are assumed above. */
const ALWAYS_SET = [...LEADING, "progress_callback", "swa_full"];

/** The flags that older versions have in place of `load_mode`. */
const OLDER_FLAGS = ["use_mmap", "use_mlock"];

/** Throws if a field that today's core needs cannot be found. */
export function measure(kind: Kind, needs: Needs, observe: Observe): Adaptation["model"] {
  const ours = needs.fields[kind];
  const { defaults, passed } = observe(kind, LEAST_OPTIONS);
  const offsetOf = (field: Field): number | undefined => {
    if (LEADING.includes(field.name)) return field.offset;
    const neighbour = ours.find(({ name }) => name === BESIDE[field.name]);
    if (!neighbour) return offsetsSetBy(kind, field, observe)[field.name in SECOND_OF ? 1 : 0];
    const found = offsetOf(neighbour);
    return found === undefined ? undefined : found + field.offset - neighbour.offset;
  };
  const fields = ours.flatMap((field) => {
    const { name, size, required } = field;
    const at = offsetOf(field) ?? -1;
    const isUnchanged = passed.subarray(at, at + size).equals(defaults.subarray(at, at + size));
    if (at >= 0 && !(ALWAYS_SET.includes(name) && isUnchanged)) return [field.offset, at, size];
    if (required) throw new Error(`its earlier bridge does not show where ${STRUCTURES[kind]} has ${name}`);
    return [];
  });
  const flags = OLDER_FLAGS.flatMap((name) => {
    const [at] = offsetsSetBy(kind, { name, type: "bool", size: 1 }, observe);
    return at === undefined ? [] : [[name, at]];
  });
  return { fields, flags: Object.fromEntries(flags) };
}

function offsetsSetBy(kind: Kind, { name, type, size }: Omit<Field, "offset">, observe: Observe): number[] {
  // Types are given by name. ggml numbers f32 as 0 and f16 as 1.
  const isType = type === "ggml_type";
  const runs = (size === 1 || isType ? [0, 1, 0] : [1001, 2002]).map((value) => {
    const expected = Buffer.alloc(8);
    if (type === "float") expected.writeFloatLE(value);
    else expected.writeInt32LE(value);
    const options = { ...LEAST_OPTIONS, [SECOND_OF[name] ?? name]: isType ? (value ? "f16" : "f32") : value };
    return { expected: expected.subarray(0, size), passed: observe(kind, options).passed };
  });
  const offsets = Array.from({ length: 1024 / size }, (_, index) => index * size);
  return offsets.filter((at) => runs.every(({ expected, passed }) => expected.equals(passed.subarray(at, at + size))));
}
