export const REQUEST_CLASSES = ["code", "prose", "short", "long_doc"] as const;
export type RequestClass = (typeof REQUEST_CLASSES)[number];

export interface Classification {
  requestClass: RequestClass;
  /** From 0, where the classes are equally likely, to 1. */
  confidence: number;
}

/** Tells code, prose and short requests apart. */
export interface Classifier {
  classify(text: string): Promise<Classification>;
  stop(): Promise<void>;
}

export const LONG_DOC_BYTES = 1024;

/** Beyond this, a request with no other sign is taken to want a long answer. */
const SHORT_BYTES = 160;

const CODE_SYNTAX = /```|[;{}]\s*$|=>|::|\w\(\)|^\s*(def|class|fn|func|import|#include|SELECT)\s.*[(:<.*]/m;
const CODE_WORDS =
  /\b(code|functions?|script|regex|bug|debug|compiler?|refactor|unit tests?|stack trace|python|(java|type)script|java|rust|golang|sql|bash|html|css|json|api)\b|\bc\+\+/i;
const PROSE_WORDS =
  /\b(write|draft|explain|describe|summari[sz]e|translate|essay|story|poem|letter|e-?mail|article)\b/i;

/** Classes a conversation by its opening. Its length alone makes a long document, whatever the classifier. */
export async function classify(opening: string, classifier?: Classifier): Promise<Classification> {
  if (Buffer.byteLength(opening.slice(0, LONG_DOC_BYTES)) >= LONG_DOC_BYTES) {
    return { requestClass: "long_doc", confidence: 1 };
  }
  return classifier ? classifier.classify(opening) : byRules(opening);
}

/** The confidences rank the rules by the strength of their signs. They are not measured. */
export function byRules(text: string): Classification {
  if (CODE_SYNTAX.test(text)) return { requestClass: "code", confidence: 0.9 };
  if (CODE_WORDS.test(text)) return { requestClass: "code", confidence: 0.7 };
  if (PROSE_WORDS.test(text)) return { requestClass: "prose", confidence: 0.7 };
  return { requestClass: Buffer.byteLength(text) <= SHORT_BYTES ? "short" : "prose", confidence: 0.5 };
}
