// Plain JavaScript, so that Node can start it as a worker from the source and from the bundle alike.
import { parentPort, workerData } from "node:worker_threads";
import { getDocumentProxy } from "unpdf";

const { bytes, first, count, maxChars } = workerData;
try {
  const pdf = await getDocumentProxy(bytes, { verbosity: 0, isEvalSupported: false });
  const pages = [];
  for (let chars = 0; first + pages.length <= pdf.numPages && pages.length < count && chars < maxChars; ) {
    const { items } = await (await pdf.getPage(first + pages.length)).getTextContent();
    const text = items.map(({ str = "", hasEOL }) => (hasEOL ? `${str}\n` : str)).join("");
    pages.push(text.slice(0, maxChars));
    chars += text.length;
  }
  parentPort.postMessage({ total: pdf.numPages, pages });
} catch (error) {
  parentPort.postMessage({ problem: error.name === "PasswordException" ? "It needs a password." : error.message });
}
