import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { Metadata, typed } from "../../src/models/gguf/metadata.ts";
import { writeGguf } from "../../src/models/gguf/write.ts";
import { jinjaOf } from "../../src/models/ollama/go-template.ts";
import { vet } from "../../src/models/ollama/vet.ts";
import { chatWith, conversation, say } from "../server/chat/double.ts";
import { scratchFolder } from "../support/scratch.ts";

/** Vets a header with these keys and tensors, of two rows each. */
async function vetted(architecture: string, keys = {}, tensors: string[] = [], model = {}) {
  const valued = (value) =>
    Array.isArray(value)
      ? typed.array("string", value)
      : typeof value === "number"
        ? typed.f32(value)
        : typed.string(value);
  const all = {
    "general.architecture": architecture,
    "tokenizer.ggml.tokens": ["a", "b"],
    "tokenizer.chat_template": "{{ x }}",
    ...keys,
  };
  const path = join(scratchFolder(), "blob");
  const sources = ["token_embd.weight", ...tensors].map((name) => ({
    ...{ name, shape: [8, 2], type: "F32" },
    async *chunks() {
      yield new Uint8Array(64);
    },
  }));
  await writeGguf(path, new Metadata(Object.entries(all).map(([key, value]) => [key, valued(value)])), sources);
  return vet({ name: "someone/family:latest", path, ...model });
}

const BPE = { "tokenizer.ggml.model": "gpt2" };

test.each([
  ["gptoss", {}, []],
  ["gemma3", {}, ["v.blk.0.attn_q.weight"]],
  ["gemma3", {}, ["dense.0.weight"]],
  ["gemma3", { "tokenizer.ggml.tokens": ["a", "b", "<image_soft_token>"] }, []],
  ["qwen35", { "qwen35.ssm.v_head_reordered": 1 }, []],
  ["qwen3next", {}, ["blk.0.ssm_dt"]],
  ["qwen3vl", {}, []],
  ["mistral3", { "mistral3.rope.scaling_beta": 0.1 }, []],
  ["lfm2", {}, ["output_norm.weight"]],
  ["bert", { "tokenizer.ggml.model": "t5", "tokenizer.ggml.precompiled_charsmap": ["A"] }, []],
])("Ollama's own form of %s with %j and %j is marked", async (architecture, keys, tensors) => {
  const why = "its file is in a form that only Ollama reads: find it on Hugging Face with engine search family";
  expect(await vetted(architecture, keys, tensors)).toEqual({ kind: "wrong", why });
});

test.each([
  ["qwen3next", {}, ["blk.0.ssm_dt.bias"], []],
  ["llama", BPE, [], []],
  [
    "llama",
    { ...BPE, "tokenizer.ggml.tokens": [...Array(128_009).fill(""), "<|eot_id|>"] },
    [],
    ["tokenizer.ggml.pre=str:llama-bpe"],
  ],
  ["qwen2", BPE, [], ["tokenizer.ggml.pre=str:qwen2"]],
  ["qwen2", { ...BPE, "tokenizer.ggml.pre": "deepseek-r1-qwen" }, [], []],
  ["gemma4", { "tokenizer.ggml.model": "llama" }, [], ["tokenizer.ggml.model=str:gemma4"]],
  [
    "gemma3",
    { "gemma3.rope.global.freq_base": 500, "gemma3.attention.layer_norm_rms_epsilon": 1 },
    [],
    ["gemma3.rope.freq_base=float:500", "gemma3.rope.freq_base_swa=float:10000"],
  ],
])("a file of %s is served, with the repairs that it needs (%#)", async (architecture, keys, tensors, overrides) => {
  expect(await vetted(architecture, keys, tensors)).toEqual({ kind: "right", overrides });
});

test("a file with no Jinja template is never given ChatML", async () => {
  const withOnly = (model) => vetted("llama", { "tokenizer.chat_template": "" }, [], model);
  expect((await withOnly({})).template).toBe(jinjaOf("{{ .Prompt }}"));
  expect((await withOnly({ renderer: "qwen3-coder" })).why).toContain("code inside Ollama");
  expect((await withOnly({ template: "{{ currentDate }}" })).why).toContain('cannot read "currentDate"');
});

describe("a Go template", () => {
  const messages = [say("system", "S"), say("user", "U1"), say("assistant", "A1"), say("user", "U2")];

  // The prompts are those that Ollama's own code writes.
  test.each([
    ["{{ if .System }}<s {{ .System }}>{{ end }}[{{ .Prompt }}]", "<s S>[U1]A1[U2]"],
    ["{{ .System }} Q: {{ .Prompt }}\n{{ if .Prompt }}A: {{ .Response }}.{{ end }}\n", "S Q: U1\nA: A1.\n Q: U2\nA: "],
    [
      `{{- /* A comment. */ -}}
      {{- range $i, $m := .Messages }}
      {{- $last := eq (len (slice $.Messages $i)) 1 }}
      {{- if eq .Content "A1" }}a{{ continue }}b
      {{- else if eq .Role "user" "system" }}"{{ $m.Content }}"\\
      {{- else if .ToolCalls }}{{ range .ToolCalls }}{{ if .Function }}{{ json . }}{{ end }}{{ end }}
      {{- else }}({{ .Content }}){{ end }}
      {{- if and $last (not $.Tools) }} go{{ end }}
      {{- end }}`,
      '"S"\\"U1"\\a"U2"\\ go',
    ],
    [
      '{{ $all := "" }}{{ range .Messages }}{{ $all = printf "%s\\n%s" $all .Content }}{{ end }}{{ $all }}',
      "\nS\nU1\nA1\nU2",
    ],
  ])("is translated (%#)", async (source, prompt) => {
    await using opened = await chatWith(undefined, { template: jinjaOf(source) });
    expect(await opened.chat.render(conversation(messages))).toBe(prompt);
  });
});
