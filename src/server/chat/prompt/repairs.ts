const asJsonUnlessScalar = (name: string) =>
  `(${name} | tojson if ${name} is mapping or (${name} is sequence and ${name} is not string) else ${name} | string)`;

/** Pieces of known templates that would misquote an earlier call, each with its replacement. */
const REPAIRS: [faulty: string, repaired: string][] = [
  // llama.cpp's Jinja prints nothing for a null or an object, which Gemma 4 and MiniCPM5 print with no filter.
  ["{{- argument -}}", "{{- argument | tojson -}}"],
  ["{{- param_value }}", `{{- ${asJsonUnlessScalar("param_value")} }}`],
  // The grammar has Seed-OSS write lists and objects as JSON, so that is how it must see them again.
  ["arg_value if arg_value is string else arg_value | string", asJsonUnlessScalar("arg_value")],
  // LFM2.5 quotes a string without escaping it.
  [
    `"'" + arg_value + "'"`,
    String.raw`"'" + arg_value | replace("\\", "\\\\") | replace("'", "\\'") | replace("\n", "\\n") + "'"`,
  ],
];

/** A template's source, changed only where it would show the model another call than the one that it made. */
export function repaired(source: string): string {
  return REPAIRS.reduce((text, [faulty, replacement]) => text.replaceAll(faulty, replacement), source);
}
