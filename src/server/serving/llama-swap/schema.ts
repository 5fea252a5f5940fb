import { type Static, type TProperties, Type } from "@sinclair/typebox";

// The fields of llama-swap's config that we honour. Any other is named in a warning.

const fields = <Properties extends TProperties>(properties: Properties) => Type.Partial(Type.Object(properties));
const Anything = Type.Record(Type.String(), Type.Unknown());
const Scalar = Type.Union([Type.String(), Type.Number(), Type.Boolean()]);
const Names = Type.Array(Type.String());
const Keys = Type.Array(Type.String({ minLength: 1, description: "a key, in quotes if it starts with a sign" }));
const Seconds = Type.Integer({ minimum: 0, maximum: 2_000_000 });
const Macros = Type.Record(Type.String(), Scalar);

const Filters = fields({
  stripParams: Type.String(),
  strip_params: Type.String(),
  setParams: Anything,
  setParamsByID: Type.Record(Type.String(), Anything),
});
export type SwapFilters = Static<typeof Filters>;

const Timeouts = fields({ responseHeader: Seconds });

const Model = Type.Object({
  cmd: Type.String({ minLength: 1 }),
  ...fields({
    cmdStop: Type.String(),
    proxy: Type.String(),
    checkEndpoint: Type.String(),
    env: Names,
    ttl: Type.Integer({ minimum: -1, maximum: 2_000_000 }),
    unloadTimeout: Seconds,
    aliases: Names,
    useModelName: Type.String(),
    unlisted: Type.Boolean(),
    filters: Filters,
    macros: Macros,
    name: Type.String(),
    description: Type.String(),
    metadata: Anything,
    concurrencyLimit: Type.Integer({ minimum: 0 }),
    timeouts: Timeouts,
  }).properties,
});
export type SwapModel = Static<typeof Model>;

const Peer = Type.Object({
  proxy: Type.String({ minLength: 1 }),
  models: Names,
  ...fields({ apiKey: Type.String(), filters: Filters, timeouts: Timeouts }).properties,
});
export type SwapPeer = Static<typeof Peer>;

const Groups = Type.Record(
  Type.String(),
  fields({ swap: Type.Boolean(), exclusive: Type.Boolean(), persistent: Type.Boolean(), members: Names }),
);

const Texts = Type.Record(Type.String(), Type.String());

const Matrix = Type.Object({
  sets: Texts,
  ...fields({ vars: Texts, evict_costs: Type.Record(Type.String(), Type.Integer({ minimum: 1 })) }).properties,
});
export type SwapMatrix = Static<typeof Matrix>;

const Selector = Type.Object({
  strategy: Type.Union([Type.Literal("pin"), Type.Literal("warm"), Type.Literal("spillover")]),
  targets: Type.Array(Type.String(), { minItems: 1 }),
  ...fields({
    name: Type.String(),
    description: Type.String(),
    metadata: Anything,
    unlisted: Type.Boolean(),
    settings: fields({ spillover: Type.Integer({ minimum: 1 }) }),
  }).properties,
});

export const SwapConfig = fields({
  models: Type.Record(Type.String(), Model),
  peers: Type.Record(Type.String(), Peer),
  macros: Macros,
  apiKeys: Keys,
  // This field is our own. llama-swap ignores it.
  adminKeys: Keys,
  healthCheckTimeout: Seconds,
  startPort: Type.Integer({ minimum: 1, maximum: 65_535 }),
  globalTTL: Seconds,
  unloadTimeout: Seconds,
  includeAliasesInList: Type.Boolean(),
  groups: Groups,
  matrix: Matrix,
  routing: fields({ router: fields({ use: Type.String(), settings: fields({ groups: Groups, matrix: Matrix }) }) }),
  selectors: Type.Record(Type.String(), Selector),
  profiles: Type.Record(Type.String(), fields({ description: Type.String(), pins: Texts })),
  hooks: fields({ on_startup: fields({ preload: Names }) }),
});
export type SwapConfig = Static<typeof SwapConfig>;
