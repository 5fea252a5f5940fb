import { extractFormFields, extractText, getDocumentProxy } from "unpdf";

/** A PDF's text, page by page, then what is filled in on its forms. Throws where there is none to read. */
export async function pdfText(file: Uint8Array): Promise<string> {
  let lacksCharacterMap = false;
  /** PDF.js asks this for data that a PDF may leave out. Without a font's character map it drops that font's text. */
  class BinaryDataFactory {
    async fetch({ kind }: { kind: string }): Promise<never> {
      lacksCharacterMap ||= kind === "cMapUrl";
      throw new Error(`no ${kind} is embedded`);
    }
  }
  const pdf = await getDocumentProxy(file, { verbosity: 0, BinaryDataFactory }).catch((error) => {
    throw error?.name === "PasswordException" ? new Error("it needs a password") : error;
  });
  const { text: pages } = await extractText(pdf);
  if (lacksCharacterMap) throw new Error("one of its fonts relies on a CJK character map that is not in the file");
  if (pages.every((page) => page.trim() === "")) throw new Error("it holds no text, as with a scan");

  const sections = pages.map((page, index) => `[Page ${index + 1}]\n${page.trim() || "[no text]"}`);
  const filled = (await extractFormFields(pdf)).flatMap(({ name, value }) => (value ? `${name}: ${value}` : []));
  if (filled.length > 0) sections.push(["[Form fields]", ...filled].join("\n"));
  return sections.join("\n\n");
}
