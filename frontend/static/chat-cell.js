// What counts as a chat cell.

// Blank lines, comments and the cell magics that run their body may stand above `%%chat`.
const ABOVE = /^\s*(?:#|$|%%(?:time|timeit|capture|prun)(?!\S))/;
const MAGIC = /^\s*%%chat(?!\S)/;

/**
 * The number of the `%%chat` line, from 1, or 0 if this is no chat cell. Reads no line after it.
 *
 * @param {Iterable<string>} lines
 */
export function magicLine(lines) {
  let number = 0;
  for (const line of lines) {
    number += 1;
    if (MAGIC.test(line)) return number;
    if (!ABOVE.test(line)) break;
  }
  return 0;
}

/** @param {string} source */
export function isChatCell(source) {
  return source.includes("%%chat") && magicLine(source.split("\n")) > 0;
}
