// Files in and out: what was dropped or chosen, and answers as CSV.

const CLUTTER = /(^|\/)(\.|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/;
const FORMULA = /^'*[=+\-@\t\r]/;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

// Each of these gives a list of { path, file, isInFolder }.
export const chosen = (files) =>
  [...files].map((file) => ({
    path: file.webkitRelativePath || file.name,
    file,
    isInFolder: Boolean(file.webkitRelativePath),
  }));

export async function dropped(transfer) {
  // The items are gone once the event's handler has returned, so take them before any wait.
  const items = [...transfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = items.map(([entry, file]) => (entry?.isDirectory ? within(entry) : chosen([file])));
  return (await Promise.all(found)).flat();
}

async function within(folder) {
  const reader = folder.createReader();
  const found = [];
  // A browser lists a folder a hundred entries at a time.
  for (let entries; (entries = await new Promise((...to) => reader.readEntries(...to))).length; ) {
    for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
      const path = entry.fullPath.slice(1);
      const file = entry.isFile && (await new Promise((...to) => entry.file(...to)));
      found.push(file ? { path, file, isInFolder: true } : await within(entry));
    }
  }
  return found.flat();
}

// A file that was given by itself is always asked about. Of a folder, only the images are.
export function sift(found, suffixes) {
  const loose = found.filter(({ isInFolder }) => !isInFolder);
  const inFolders = found.filter(({ path, isInFolder }) => isInFolder && !CLUTTER.test(path));
  const images = inFolders
    .filter(({ path }) => suffixes.some((suffix) => path.toLowerCase().endsWith(suffix)))
    .sort((one, other) => byName(one.path, other.path));
  return { images: [...loose, ...images], others: inFolders.length - images.length };
}

export function saveCsv(name, rows) {
  const cell = (value) => {
    const text = String(value ?? "");
    return `"${typeof value !== "number" && FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  };
  // Excel needs the mark to read UTF-8.
  const content = `\ufeff${rows.map((row) => row.map(cell).join(",")).join("\r\n")}\r\n`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "text/csv" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
