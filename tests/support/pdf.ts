import { deflateSync } from "node:zlib";

export const HELVETICA = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>";

/** A PDF with a page for each text, in Latin-1. A buffer is a page's compressed drawing commands instead. */
export function pdf(pages: (string | Buffer)[], font = HELVETICA): Buffer {
  const kids = pages.map((_, index) => `${4 + 2 * index} 0 R`).join(" ");
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    `<< /Type /Pages /Kids [${kids}] /Count ${pages.length} >>`,
    font,
  ];
  for (const page of pages) {
    const commands =
      typeof page === "string" ? deflateSync(Buffer.from(`BT /F 12 Tf 72 720 Td (${page}) Tj ET`, "latin1")) : page;
    const parts = `/Resources << /Font << /F 3 0 R >> >> /Contents ${objects.length + 2} 0 R`;
    objects.push(
      `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] ${parts} >>`,
      `<< /Length ${commands.length} /Filter /FlateDecode >>\nstream\n${commands.toString("latin1")}\nendstream`,
    );
  }
  let file = "%PDF-1.4\n";
  let table = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [index, object] of objects.entries()) {
    table += `${String(file.length).padStart(10, "0")} 00000 n \n`;
    file += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${file.length}\n%%EOF\n`;
  return Buffer.from(file + table + trailer, "latin1");
}
