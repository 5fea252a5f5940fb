import { describe, expect, spyOn, test } from "bun:test";
import { homedir } from "node:os";
import { join } from "node:path";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { chatSettings } from "../../../src/cli/flags/chat-flags.ts";
import { warnOfIgnored } from "../../../src/cli/flags/foreign.ts";
import { flagSettings } from "../../../src/cli/flags/model-settings.ts";
import { environmentFlags, flagsOf, parseFlags } from "../../../src/cli/flags/parse.ts";
import { SERVE_FLAGS } from "../../../src/cli/serve.ts";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import { DEFAULT_SETTINGS } from "../../../src/common/inference/settings.ts";
import { log } from "../../../src/common/support/log.ts";
import { scratchFolder } from "../../support/scratch.ts";

const KNOWN = flagsOf(SERVE_FLAGS);

function parse(line: string, environment = {}) {
  return parseFlags(line.split(" ").filter(Boolean), KNOWN).over(environmentFlags(environment, KNOWN));
}

const settings = (line: string, environment = {}) => flagSettings(parse(line, environment));

describe("model flags", () => {
  test("no flag gives the defaults", () => {
    expect(settings("")).toEqual(DEFAULT_SETTINGS);
  });

  test.each([
    [
      "-np 8 -ngl 20 -fa off -ctk Q8_0 -kvu",
      { parallel: 8, gpuLayers: 20, flashAttention: "off", cacheTypeK: "q8_0", unifiedKv: true },
    ],
    ["--ctx-size=4096 -ub=256 --batch_size 512", { contextSize: 4096, microBatchSize: 256, batchSize: 512 }],
    [
      "-np -1 -t -1 -ngl -1 --cache-ram -1",
      { parallel: 4, threads: undefined, gpuLayers: undefined, cacheRam: undefined },
    ],
    ["--parallel 1 --parallel 2 -kvu -no-kvu", { parallel: 2, unifiedKv: false }],
    ["-c 65536 -np 8", { divideContext: true }],
    ["-c 65536", { divideContext: false }],
    ["-np 8", { divideContext: false }],
    ["-c -1 -np 8", { divideContext: false }],
    ["-c 65536 -np -1", { divideContext: false }],
    ["--cache-ram 512 --cache-disk 0", { cacheRam: 512 * 2 ** 20, cacheDisk: 0 }],
    ["--no-mmap --mlock", { mmap: false, mlock: true }],
    ["--load-mode none", { mmap: false, mlock: false }],
    ["--load-mode mmap+mlock", { mmap: true, mlock: true }],
    ["--embeddings --pooling cls", { task: "embed", pooling: "cls" }],
    ["--embeddings --reranking", { task: "rerank" }],
    ["--device none --no-warmup", { device: "cpu", warm: "off" }],
    ["--rpc a:1,b:2 --rpc c:3", { rpc: ["a:1", "b:2", "c:3"] }],
    ["--prefill-device hrx", { prefill: { device: "hrx", minTokens: 1024 } }],
    [
      "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 32768",
      { rope: { scaling: "yarn", frequencyScale: 0.25, yarnOriginalContext: 32768 } },
    ],
    [
      "--lora /a --lora-scaled ~/b:-0.5",
      {
        adapters: [
          { path: "/a", scale: 1 },
          { path: join(homedir(), "b"), scale: -0.5 },
        ],
      },
    ],
    ['-ot exps=CPU,"a{1,2}=CPU"', { tensorOverrides: ["exps=CPU", "a{1,2}=CPU"] }],
  ])("%s", (line, expected) => {
    expect(settings(line)).toMatchObject(expected);
  });

  test("--n-cpu-moe keeps only the first layers' experts on the CPU", () => {
    const pattern = new RegExp(settings("--n-cpu-moe 2").tensorOverrides[0].replace("=CPU", ""));
    const tensors = ["blk.1.ffn_up_exps.weight", "blk.11.ffn_up_exps.weight", "blk.0.ffn_up.weight"];
    expect(tensors.filter((name) => pattern.test(name))).toEqual(["blk.1.ffn_up_exps.weight"]);
  });

  test.each([
    ["", { kind: "ngram" }],
    ["--spec-type ngram-mod --spec-draft-n-max 8", { kind: "ngram", maxTokens: 8, alone: true }],
    ["--spec-type none", { kind: "none" }],
    ["--spec-type draft-mtp", { kind: "mtp" }],
    ["--mtp /h --mtp-max 2 --mtp-p-min 0.5", { kind: "mtp", path: "/h", maxTokens: 2, minProbability: 0.5 }],
    ["--dflash /d", { kind: "dflash", path: "/d" }],
    ["--model-draft /d --spec-type draft-dflash", { kind: "dflash", path: "/d" }],
    ["-md /d --spec-type ngram-mod,draft-mtp", { kind: "mtp", path: "/d" }],
    ["-md /d --spec-draft-p-min 0.7", { kind: "model", path: "/d", minProbability: 0.7 }],
    ["-md /d --spec-type draft-mtp --spec-type none", { kind: "none" }],
  ])("drafts for '%s'", (line, draft) => {
    expect(settings(line).draft).toEqual(draft);
  });

  test.each([
    ["-c 8k", '-c takes a whole number of 0 or more, not "8k"'],
    ["-np 0", "-np takes a whole number from 1 to 256"],
    ["--port 70000", "--port takes a whole number from 0 to 65535"],
    ["--top-p 0,9", '--top-p takes a number from 0 to 1, not "0,9"'],
    ["--temp=", "--temp takes a number"],
    ["-ctk q3", "-ctk takes one of f32, f16"],
    ["--api-key --port 80", "--api-key needs a value"],
    ["-c", "-c needs a value"],
    ["--chat-template-kwargs [1]", "--chat-template-kwargs takes a JSON object"],
    ["--mtp a --dflash b", "--mtp and --dflash exclude each other"],
    ["--mtp a --spec-type draft-dflash", "exclude each other"],
    ["--spec-type draft-dflash", "needs --model-draft"],
    ["--prefill-min-tokens 9", "needs --prefill-device"],
    ["--ctx-szie 1", "unknown flag --ctx-szie: did you mean --ctx-size?"],
    ["--ngl 1", "did you mean -ngl?"],
    ["--flash 1", "did you mean --flash-attn?"],
    ["--zzz", "unknown flag --zzz: see --help"],
  ])("%s is refused by name", (line, message) => {
    expect(() => settings(line)).toThrow(message);
  });
});

describe("variables", () => {
  test("they stand in for flags, which win over them", () => {
    const environment = {
      LLAMA_ARG_CTX_SIZE: "512",
      LLAMA_ARG_N_PARALLEL: "2",
      LLAMA_ARG_NO_MMAP: "1",
      LLAMA_ARG_EMBEDDINGS: "0",
    };
    expect(settings("-np 3", environment)).toMatchObject({
      contextSize: 512,
      parallel: 3,
      mmap: false,
      task: "generate",
    });
  });

  test("a bad or refused one is named", () => {
    expect(() => parse("", { LLAMA_ARG_PORT: "x" })).toThrow("LLAMA_ARG_PORT takes");
    expect(() => parse("", { LLAMA_ARG_API_PREFIX: "/llm" })).toThrow("LLAMA_ARG_API_PREFIX is a llama-server option");
  });
});

describe("llama-server's other flags", () => {
  test("each spelling in the pinned source is known, once", async () => {
    const source = await Bun.file(join(await pristineSource(), "common/arg.cpp")).text();
    const [, ...options] = source.split("add_opt(common_arg(");
    const theirs = options
      .filter((option) => /SERVER|COMMON/.test(option.match(/set_examples\((.*?)\)/s)?.[1] ?? "COMMON"))
      .filter((option) => !/set_excludes\([^)]*SERVER/.test(option) && !option.includes("set_preset_only"))
      .flatMap((option) => [...(option.match(/^\s*(\{.*?\},\s*){1,2}/s)?.[0] ?? "").matchAll(/"(-.*?)"/g)])
      .map((match) => match[1]);
    const ours = KNOWN.flatMap(({ spellings }) => spellings.map((spelling) => spelling.replace("!", "")));
    const general = ["-h", "--help", "--usage", "--version", "-v", "--verbose", "--log-verbose"];
    expect(theirs.length).toBeGreaterThan(300);
    expect(theirs.filter((spelling) => !ours.includes(spelling))).toEqual(general);
    expect(ours.filter((spelling, index) => ours.indexOf(spelling) !== index)).toEqual([]);
  });

  test("harmless ones share one warning, and those that ask for nothing get none", () => {
    using warn = spyOn(log, "warn").mockImplementation(() => {});
    warnOfIgnored(parse("--jinja --metrics -cb --embd-normalize 2.0"));
    expect(warn).not.toHaveBeenCalled();
    warnOfIgnored(parse("--swa-full --poll 16 --jinja"));
    expect(warn.mock.calls).toEqual([[expect.stringContaining("--swa-full, --poll")]]);
  });

  test.each(["--adaptive-target 0.5", "--control-vector a.gguf", "--special", "--api-prefix /llm"])(
    "%s would change the output, and is refused",
    (line) => expect(() => parse(line)).toThrow(new RegExp(`^${line.split(" ")[0]} .*engine does not have`)),
  );
});

describe("chat flags", () => {
  test("they lie over the model's sampling defaults, which lie over llama-server's", () => {
    const { sampling } = chatSettings(parse("--temp 0.1 --presence-penalty -0.5 -l 7-inf -l 8+1.5"), {
      temperature: 0.6,
      topK: 20,
    });
    const logitBias = [
      [7, -Infinity],
      [8, 1.5],
    ];
    expect(sampling).toEqual({ ...DEFAULT_SAMPLING, temperature: 0.1, topK: 20, presencePenalty: -0.5, logitBias });
  });

  test("template variables from several flags are merged", () => {
    const flags = parse(
      '--chat-template-kwargs {"a":1} --chat-template-kwargs={"b":"x=y"} -rea off -n -1 --reasoning-budget 0',
    );
    expect(chatSettings(flags)).toMatchObject({ maxTokens: undefined, reasoningBudget: 0 });
    expect(chatSettings(flags).templateArguments).toEqual({ a: 1, b: "x=y", enable_thinking: false });
  });

  test("of a template and a template file the last wins, and a flag wins over a variable", async () => {
    const path = join(scratchFolder(), "template.jinja");
    await Bun.write(path, "{{file}}");
    const [text, file] = ["--chat-template {{text}}", `--chat-template-file ${path}`];
    const template = (line: string, environment = {}) => chatSettings(parse(line, environment)).template;
    expect(template(`${text} ${file}`)).toBe("{{file}}");
    expect(template(`${text} ${file} ${text}`)).toBe("{{text}}");
    expect(template(text, { LLAMA_ARG_CHAT_TEMPLATE: "chatml", LLAMA_ARG_CHAT_TEMPLATE_FILE: path })).toBe("{{text}}");
    expect(template(file, { LLAMA_ARG_CHAT_TEMPLATE: "chatml" })).toBe("{{file}}");
  });
});
