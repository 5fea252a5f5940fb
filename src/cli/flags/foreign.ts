import { log } from "../../common/support/log.ts";
import { type Flag, type Flags, flag, type Reader } from "./flag.ts";
import { toggle } from "./readers.ts";

// The flags of llama-server that have no setting here. In each string, commas separate flags and spaces separate a
// flag's spellings.

/** These flags ask for what the engine always does, so they are accepted in silence. */
const ALWAYS_ON = `--jinja, --metrics, --slots, -cb --cont-batching, --cache-idle-slots, --perf,
  --prefill-assistant, --no-skip-chat-parsing, --models-autoload, -kvo --kv-offload, --repack,
  --op-offload, --spec-default, -no-ag --no-agent, --no-ui-mcp-proxy --no-webui-mcp-proxy, -e --escape, --no-escape`;

/** These switches, and the flags with a value below them, cannot change a reply. So they are ignored. */
const HARMLESS_SWITCHES = `--swa-full, --no-cache-idle-slots, --no-jinja, --no-perf, -bs --backend-sampling, -nkvo --no-kv-offload,
  -nr --no-repack, --no-host, -nocb --no-cont-batching, --check-tensors, --no-op-offload, --reuse-port, --props,
  --cors-credentials, --no-cors-credentials, --no-slots, --no-models-autoload,
  --log-jsonl, --no-log-jsonl, --log-prefix, --no-log-prefix, --log-timestamps, --no-log-timestamps,
  --spec-draft-cpu-moe -cmoed --cpu-moe-draft, --spec-draft-backend-sampling, --no-spec-draft-backend-sampling,
  -dio --direct-io, -ndio --no-direct-io`;
const HARMLESS_VALUES = `-tb --threads-batch, -C --cpu-mask, -Cr --cpu-range, --cpu-strict, --prio, --poll, -Cb --cpu-mask-batch,
  -Crb --cpu-range-batch, --cpu-strict-batch, --prio-batch, --poll-batch, -lcs --lookup-cache-static,
  -lcd --lookup-cache-dynamic, --kv-unified-per-slot, -ctxcp --ctx-checkpoints --swa-checkpoints,
  -cms --checkpoint-min-step, -dt --defrag-thold, -mmdev --mmproj-device, --mtmd-batch-max-tokens, --video-fps,
  --video-timestamp-interval, --video-ffmpeg-dir, --numa, --moe-cache-mib, -ncffn --n-cpu-ffn,
  -fit --fit, -fitt --fit-target, -fitc --fit-ctx, --path,
  --cors-methods, --cors-headers, --ui-config --webui-config, --ui-config-file --webui-config-file, -to --timeout,
  --sse-ping-interval, --threads-http, --cache-reuse, --slot-save-path, --media-path, --models-memory-margin,
  -sps --slot-prompt-similarity, --log-file, --log-prompts-dir, --log-colors, -lv --verbosity --log-verbosity,
  --adaptive-decay, --spec-draft-threads -td --threads-draft,
  --spec-draft-threads-batch -tbd --threads-batch-draft, --spec-draft-cpu-mask -Cd --cpu-mask-draft,
  --spec-draft-cpu-range -Crd --cpu-range-draft, --spec-draft-cpu-strict --cpu-strict-draft,
  --spec-draft-prio --prio-draft, --spec-draft-poll --poll-draft, --spec-draft-cpu-mask-batch -Cbd --cpu-mask-batch-draft,
  --spec-draft-cpu-strict-batch --cpu-strict-batch-draft, --spec-draft-prio-batch --prio-batch-draft,
  --spec-draft-poll-batch --poll-batch-draft, --spec-draft-type-k -ctkd --cache-type-k-draft,
  --spec-draft-type-v -ctvd --cache-type-v-draft, --spec-draft-override-tensor -otd --override-tensor-draft,
  --spec-draft-n-cpu-moe --spec-draft-ncmoe -ncmoed --n-cpu-moe-draft, --spec-draft-n-min --draft-min --draft-n-min,
  --spec-draft-n-ubatch, --spec-draft-p-split --draft-p-split, --spec-draft-sampling,
  --spec-draft-device -devd --device-draft, --spec-draft-ngl -ngld --gpu-layers-draft --n-gpu-layers-draft,
  --spec-ngram-mod-n-min, --spec-ngram-mod-n-max, --spec-ngram-mod-n-match, --spec-ngram-simple-size-n,
  --spec-ngram-simple-size-m, --spec-ngram-simple-min-hits, --spec-ngram-map-k-size-n, --spec-ngram-map-k-size-m,
  --spec-ngram-map-k-min-hits, --spec-ngram-map-k4v-size-n, --spec-ngram-map-k4v-size-m, --spec-ngram-map-k4v-min-hits,
  --spec-ngram-size-n, --spec-ngram-size-m, --spec-ngram-min-hits`;

/** These flags would change replies or who may ask for them, so they are refused. Each key is the advice to give. */
const REFUSED: Record<string, string> = {
  "download the model and give -m, or give -hf REPO:QUANT": `-mu --model-url $MODEL_URL, -hff --hf-file $HF_FILE,
    -dr --docker-repo $DOCKER_REPO, --embd-gemma-default, --fim-qwen-1.5b-default, --fim-qwen-3b-default,
    --fim-qwen-7b-default, --fim-qwen-7b-spec, --fim-qwen-14b-spec, --fim-qwen-30b-default, --gpt-oss-20b-default,
    --gpt-oss-120b-default, --vision-gemma-4b-default, --vision-gemma-12b-default`,
  "download the file and give --mmproj": "-mmu --mmproj-url $MMPROJ_URL",
  "download the file and give --model-draft": "--spec-draft-hf -hfd -hfrd --hf-repo-draft $SPEC_DRAFT_HF_REPO",
  "put a reverse proxy in front of the engine": `
    --api-prefix $API_PREFIX, --connect $CONNECT, --connect-code $CONNECT_CODE`,
  "use --config": "--models-preset $MODELS_PRESET",
  "use `engine devices`": "--list-devices",
  "use `engine list`": "-cl --cache-list",
  "use `engine completion`": "--completion-bash",
  "replies would differ from llama-server's, so remove it": `-sp --special, --spm-infill,
    --image-min-tokens $IMAGE_MIN_TOKENS, --image-max-tokens $IMAGE_MAX_TOKENS,
    --control-vector, --control-vector-scaled, --control-vector-layer-range,
    --reasoning-budget-message $THINK_BUDGET_MESSAGE, --skip-chat-parsing $SKIP_CHAT_PARSING, --no-prefill-assistant,
    --spec-synth-len $SPEC_SYNTH_LEN, --spec-synth-rates $SPEC_SYNTH_RATES, -ag --agent $AGENT,
    --tools $TOOLS, --tools-runtime $TOOLS_RUNTIME, --mcp-servers-config $MCP_SERVERS_CONFIG,
    --mcp-servers-json $MCP_SERVERS_JSON, --ui-mcp-proxy --webui-mcp-proxy $UI_MCP_PROXY`,
};

function declare(names: string, reader: Reader<unknown>): Flag[] {
  return names.split(",").map((one) => flag(one.trim(), reader));
}

function refusal(wayOut: string): Reader<undefined> {
  return {
    read(value) {
      if (/^(0|false|off)$/.test(value)) return;
      throw new Error(`is a llama-server option that engine does not have: ${wayOut}`);
    },
  };
}

/** Refuses every value but the one that changes nothing. */
function only(neutral: number): Reader<undefined> {
  return {
    placeholder: "X",
    read(value) {
      if (Number(value) === neutral) return;
      throw new Error(`would change replies in a way that engine does not have: remove it, or set it to ${neutral}`);
    },
  };
}

const IGNORED = [
  ...declare(HARMLESS_SWITCHES, toggle),
  ...declare(HARMLESS_VALUES, { placeholder: "VALUE", read: String }),
];

export const FOREIGN: Record<string, Flag> = Object.fromEntries(
  [
    ...declare(ALWAYS_ON, toggle),
    ...IGNORED,
    ...Object.entries(REFUSED).flatMap(([wayOut, names]) => declare(names, refusal(wayOut))),
    flag("--adaptive-target", only(-1)),
    flag("--embd-normalize", only(2)),
  ].map((one) => [one.name, one]),
);

/** Names, in one warning, the flags that were accepted and do nothing. */
export function warnOfIgnored(flags: Flags): void {
  const names = IGNORED.filter((one) => flags.has(one)).map(({ name }) => name);
  if (names.length > 0) log.warn(`ignoring llama-server flags that have no effect here: ${names.join(", ")}`);
}
