// Where the mentions of a prompt are. It goes by their shape: only the kernel knows what exists.

const QUOTED = /"[^"\n]{1,1000}"|“[^”\n]{1,1000}”/u.source;
// These scripts have no spaces, so a name in other letters ends where one of them begins.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u.source;
const LETTER = /[\p{L}\p{M}\p{N}_]/u.source;
const INSIDE = `(?:${LETTER}|[~./\\\\:+-])`;
const SPACED_NAME = `(?:(?!${UNSPACED})${INSIDE}){0,255}(?!${UNSPACED})${LETTER}`;
const NAME = `(?![:+-])(?:${SPACED_NAME}|${INSIDE}{0,255}${LETTER})/?`;
// A URL is matched only to step over any `@` in it.
const FOUND = new RegExp(`://[!#-~]+|(?<![A-Za-z0-9])@(?:${QUOTED}|${NAME})`, "gu");

/**
 * The start and end of each mention in a line.
 *
 * @param {string} line
 * @returns {[number, number][]}
 */
export function mentionsIn(line) {
  return [...line.matchAll(FOUND)]
    .filter(([text]) => text.startsWith("@"))
    .map((match) => [match.index, match.index + match[0].length]);
}
