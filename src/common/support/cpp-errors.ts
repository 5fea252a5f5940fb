/** The cryptic messages of the C++ standard library's exceptions, and what each means. */
const MEANINGS: [name: RegExp, meaning: string][] = [
  [/std::bad_alloc/g, "out of memory"],
  [
    /std::bad_array_new_length|\b(?:vector|basic_string)::(?:reserve|_M_(?:default_append|create|fill_\w+|realloc_\w+))|cannot create std::vector larger than max_size\(\)/g,
    "a size is too large to allocate",
  ],
  [/\b(?:unordered_map|map|_Map_base)::at\b/g, "an entry that is needed is missing"],
  [/\b(?:vector|basic_string)::(?:_M_range_check|at|substr): .*/g, "an index is out of range"],
  [/(?<=^|: +)sto(?:i|l|ll|ul|ull|f|d)$/gm, "a number is malformed or too large"],
  [/std::(?:exception|bad_\w+)/g, "llama.cpp gave no cause"],
];

/** Rewrites a message from native code, replacing the bare name of a C++ exception or function with its cause. */
export function inPlainWords(message: string): string {
  return MEANINGS.reduce((text, [name, meaning]) => text.replace(name, meaning), message);
}
